# The parts of a message that vary. At each place, the first that matches wins.
masks:
  - name: quoted
    is_value: true
    match: ['(?<!\w)''[^''\n]{0,300}''(?!\w)', '(?<![A-Za-z0-9_])"[^"\n]{0,300}"(?!:)', '`[^`\n]{0,300}`', '[“‘«「][^”’»」\n]{0,300}[”’»」]']
    examples: ["'Smith'", '"a b"', 「名前」]
    counterexamples: ["can't and won't", '{"id":1,"age":2}']
  - name: url
    match: ['\b[a-z]{2,10}://[^\s''"<>]++']
    examples: ['https://example.com/a?b=1']
    counterexamples: ['note: see below']
  - name: email
    is_value: true
    match: ['(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++']
    examples: [ada@example.com]
    counterexamples: ['@property']
  - name: time
    match: ['\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*+(?:Z|[+-][\d:]{4,5})?', '\b\d\d:\d\d:\d\d[\d.]*+', '\(?\b\d[\d.]*+ ?(?:ms|s|seconds?)\b\)?']
    examples: ['2025-06-15T10:00:03Z', (12 ms), 0.31s]
    counterexamples: [3 sets]
  - name: id
    match: ['\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b', '\b0x[0-9a-fA-F]++', '\b(?=[a-f]{0,20}\d)[0-9a-f]{8,}+\b', '\b(?:req|call|msg|toolu|trace)[_-][A-Za-z0-9]{8,}+']
    examples: [e524e01b-ccdf-4f53-ae8f-2a356a48cb98, '0x7f3a', 86d1b6e84442, req_AbCdEfGhIj]
    counterexamples: [defaced]
  - name: folder
    match: ['(?<![\w/.-])/(?:tmp|var/folders)/[^\s''":]++']
    examples: [/tmp/pytest-of-root/pytest-3/a.txt]
    counterexamples: [src/tmp.py]
  - name: address
    is_value: true
    match: ['(?<![\w./-])[a-z][a-z0-9.-]*+:\d{2,5}\b']
    examples: ['db-2.internal:5432']
    counterexamples: ['rows: 12']
  - name: position
    match: ['(?<=[A-Za-z]):\d++(?::\d++)?', '\(\d+,\d+\)', '\bline \d++', '^ *+\d++(?::\d++|\))']
    examples: ['a.py:12:3', 'a.ts(1,28)', line 7]
    counterexamples: ['Expected: 4']
  - name: path
    is_value: true
    match: ['(?<![\w.~@/\\<-])(?a:(?:[A-Z]:)?[\w.~@-]*+(?:[/\\][\w.~@*+-]*+)++)', '(?<![\w.-])(?a:[\w-]++(?:\.[\w-]{1,40}(?=\.\w))*+\.(?:[a-z][a-z0-9]{0,2}|json|yaml|toml|html|java|docx|xlsx|pptx|jpeg))(?![\w(]|\.\w)']
    examples: [/opt/a/b.yaml, src/main.c, 'C:\Users\a', notes.txt]
    counterexamples: [Page.goto, the end. Then]
  - name: number
    is_value: true
    match: ['(?a:(?<![\w#$-])[#$]?[A-Za-z_-]*+\d[\w-]*+(?:[.,:]\d++)*+)']
    examples: ['12.50', '#W9876543', gift_card_5094406, 10.0.0.1]
    counterexamples: [twelve]

# Masked messages that say no more than that something failed.
generic:
  - match:
      - '[\w.]*(?:Error|Exception|_error|error)[:.]?'
      - '(?i:(?=.)(?:(?:the )?(?:shell command|command|script|tool|tool call|tool execution|execution|call|request|process|operation) )?(?:failed|failure|exited)?(?: with)? ?(?:(?:exit |status )?(?:code|status):? (?:-?\d+|<\w+>|error|failed))?[.!]?)'
      - '(?i:(?:an? )?(?:unknown |unexpected )?error(?: occurred)?|something went wrong)[.!]?'
      - 'Traceback \(most recent call last\):|Script error:|Error processing line \d+ of .*\.pth:'
      - '\W{0,3}(?:ELIFECYCLE|ERR_PNPM_RECURSIVE_RUN|npm (?:ERR!|error) (?:A complete log|Lifecycle|command|code|path)).*|\W*+Unhandled Errors\W*+'
    examples: [ValueError, exit code 1, Shell command failed, Something went wrong.]
    counterexamples: ['ValueError: no rows', Order not found]
