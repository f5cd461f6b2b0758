# Shapes of text that tell an outcome. docs/reference/outcomes.md describes each list.

# At the start of the output.
openings:
  - outcome: pending
    certain: true
    match:
      - '(?:Process|Script) running with (?:session|cell) ID'
      - 'Command (?:is )?(?:still )?running in (?:the )?background'
      - '<retrieval_status>(?:timeout|not_ready)<'
      - '<status>running<'
      - '<(?:command with )?shellId: \w+ is still running'
    examples: [Process running with session ID 3689, 'Command running in background with ID: b1']
    counterexamples: [Process exited]
  - outcome: pending
    match:
      - '(?!(?s:.){400})(?:[A-Z].{0,60}+\n){0,3}(?:[Ss]tatus|[Ss]tate|STATUS)[:=] ?(?i:running|pending|queued|in[ _]progress|processing)\b'
      - '(?!(?s:.){150})(?i:(?:the )?(?:job|task|build|deploy|deployment|process|command|operation|export|run)(?: [\w#-]{1,40})?(?: is|:)?(?: still)? |still )?(?i:pending|running|queued|waiting|processing|in[ _]progress|not (?:yet )?(?:ready|finished|done)(?: yet)?)(?:[.…]*\s*\Z|[,:(. ]{1,2}\(?(?:\d+ ?[%s]|please|try again|check ).{0,60}\Z)'
      - '(?!(?s:.){30})(?i:ausstehend|läuft noch|in bearbeitung|en attente|en cours|pendiente|en curso|procesando|pendente|em andamento|in corso|in attesa|ожидание|выполняется|в обработке|в процессе|قيد الانتظار|قيد التنفيذ|جاري التنفيذ|लंबित|प्रगति पर|处理中|處理中|等待中|运行中|进行中|排队中|処理中|実行中|保留中|待機中|대기 중|진행 중|รอดำเนินการ|กำลังดำเนินการ)[.。…]*\s*\Z'
    examples: [pending, Job 12 is still running., "Task t1\nStatus: running\nNo output yet.", 'running (40%)', 处理中, ожидание]
    counterexamples: [Running 12 tests, 'Pending orders: 4', 'Status: done']
  - outcome: ok
    match: ['No (?:search )?(?:results?|match(?:es)?|files|hits)(?: were)? found\b', 'No matches\b', 'Found 0 ', '(?!(?s:.){150})[\w, ]{0,30}(?:did not|didn[''’]t|could not) find any (?:\w+ )?(?:results|matches)', '(?:未找到|没有找到|找不到)(?:任何|相关|匹配)', 'Ничего не найдено']
    examples: [No search results found, No matches found for "x" in /src, 未找到相关结果]
    counterexamples: [No such file or directory]
  # Good news, in languages that word it as "not found".
  - outcome: ok
    match: ['(?:Ошиб(?:ок|ки) не найден[оы]|(?:未找到|找不到)(?:错误|錯誤)|エラーは見つかりません(?:でした)?)[.。]?\s*\Z']
    examples: [Ошибок не найдено, 未找到错误, エラーは見つかりませんでした。]
    counterexamples: [未找到错误日志]
  - outcome: ok
    tools: search|grep|find
    match: ['(?:The )?(?:[Pp]attern|[Tt]ext|[Ss]tring|[Tt]erm|[Kk]eyword) [^\n]{0,100}not found']
    examples: ['Text "refund" not found on the page']
    counterexamples: [Directory src not found]
  # A page's errors, which the tool was asked for.
  - outcome: ok
    certain: true
    tools: console.?(?:messages|logs)
    match: ['(?:#{2,3} Result\n)?(?:\[ERROR\] |(?:Type|Reference|Syntax)Error: )']
    examples: ['[ERROR] Failed to load resource']
    counterexamples: ['Error: no open page']
  - cause: not_found
    match: ['Element (?:with )?(?:index|ref|id) \S{1,20} (?:is )?not available']
    examples: [Element index 12 not available - page may have changed.]
    counterexamples: [Element 12 is now available]
  - cause: timeout
    certain: true
    match:
      - 'The last command <command>(?s:.{0,1900}?)(?:</command> timed out|\Z)'
      - '(?:Error: )?(?:[Cc]ommand|Execution|EXECUTION) (?i:timed out)'
    examples: [The last command <command>make</command> timed out and has been killed., Command timed out after 2m 0s]
    counterexamples: [Timeout set]
  - cause: invalid_input
    certain: true
    match:
      - Your proposed edit has introduced new syntax error
      - 'apply_patch(?: verification)? failed'
      - '(?:ERROR:\s)?No replacement was performed'
      - '\d+ validation errors? for '
    examples: [Your proposed edit has introduced new syntax error(s)., 'apply_patch verification failed: no such lines']
    counterexamples: [Your edit was applied]
  # A framework's or a protocol's own words for a call that failed.
  - certain: true
    match:
      - '<(?:tool_use_)?error>'
      - 'MCP error -?\d'
      - '(?:Error|Exception) (?:executing|running|invoking|calling|in|while (?:executing|running|calling)) (?:the |MCP )?(?:tool|function|action)\b'
      - An error occurred while
      - '(?:The t|T)ool (?:\S{1,80} )?(?:(?:call|execution) )?(?:failed|not found)'
      - '#{2,3} (?:Error\n|Result\n\w*Error: )'
      - Script (?:failed|error)
      - The user (?:denied|rejected) (?:this|the) (?:operation|tool|command)
      - 'failed in sandbox\b'
      - 'unsupported (?:\w+ ){0,2}call: '
      - 'Subagent .{1,80} finished\.\nTermination Reason: (?:ERROR|TIMEOUT|MAX_TURNS)'
    examples: ['MCP error -32602: Invalid params', 'Error executing tool search: no index', "### Result\nError: Ref e3 not found"]
    counterexamples: [Error handling in Go, "### Result\nDone"]
  - match:
      - '(?:[❌✗⚠️] *)*(?:\[(?:ERROR|[Ee]rror)\]|(?:[A-Z][A-Za-z]{1,15}+ ){0,2}(?:ERROR|[Ee]rror|FATAL|[Ff]atal|Exception|FAILED|Failed|Failure)(?: (?:code:? )?\(?\d{3}\)?)?(?<!No error)(?<!Standard error)(?<!Standard Error)(?::| -)(?! *(?:[Nn]one|null|N/A|[Ff]alse|\(none\)|(?![45]\d\d\b)[\d.]+%?)(?:$|,)))'
      - '[\w.]{6,80}+(?:(?<=Error)|(?<=Exception))(?:: |\()'
      - 'Error (?!handling|logging|reporting|tracking|monitoring|processing line)(?:[a-z]{2,20}ing|during|while|from|occurred)\b'
      - '(?:❌ *)?(?:[Ff]ailed to|[Uu]nable to|[Cc]ould not|[Cc]ouldn''t|[Cc]annot) [a-z]'
      - '[a-z]{1,20}+(?:_[a-z]{1,20}+){1,3} failed: '
      - '[A-Z][\w-]{1,20}+(?: [\w-]{1,20}+){0,2} failed(?::(?! 0(?:$|[,.] |\.$))| with | due to | because |\.?\Z)'
      - 'An? (?:unexpected |internal |unknown )?error (?:has )?occurred'
      - 'Usage: .*+\nError: '
      - 'Invalid [\w ''"`-]{1,40}(?::(?!(?<=s:) 0(?:$|, ))|\.|\Z)'
      - '(?:Missing required|Unknown (?:tool|command|action|function|parameter|argument))\b'
      - '(?:HTTP(?:/[\d.]+| [Ee]rror| status)?:?|Status(?: [Cc]ode)?:) [45]\d\d\b'
      - '(?:Error )?[45]\d\d:? (?:Bad |Unauthorized|Forbidden|Not Found|Method Not|Conflict|Unprocessable|Too Many|Internal Server|Service Unav|Gateway Time|Client Error|Server Error)'
      - '(?:Fehler|Erreur|Échec|Erro|Falha|Errore|Ошибка|خطأ|त्रुटि|错误|錯誤|失败|失敗|エラー|오류|실패|ข้อผิดพลาด)\s?[:：](?! ?0(?:$|[,，]))'
      # The text of an exception from the system or an HTTP client, without its class.
      - '\[(?:Errno|WinError) -?\d++\] |(?:[a-z]{4,12}+ )?E(?:NOENT|ACCES|PERM|EXIST|ISDIR|NOTDIR|NOSPC|CONN[A-Z]++|NOTFOUND|TIMEDOUT|ADDRINUSE|AI_AGAIN)(?::| \S++\Z|\Z)'
      - '(?:Client|Server) error ''[45]\d\d |HTTPS?ConnectionPool\(host=|<HttpError [45]\d\d |rpc error: code = '
      - '(?:[A-Za-z]++\.\w++: )?(?:Timeout \d++ ?ms exceeded|net::ERR_)|No (?:element|node) found for '
      - '(?:Message: )?(?:no such (?:element|table|column)|element (?:click intercepted|not interactable)|stale element reference)(?::|$)'
      - 'ERROR \d{4} \(\w{5}\)|\([\w.]{1,60}Error\) |near ".{1,80}": syntax error'
      - 'Input validation error: |Rate limited\b|You (?:have exceeded your|(?:do not|don''t) have permission)'
      - '(?:Forbidden|Unauthorized)\.?\s*\Z'
    examples:
      - 'Error: Order not found'
      - 'API Error: no such key'
      - 'TimeoutError: Locator.click: Timeout 500ms exceeded.'
      - Failed to send the message
      - 'Upload failed: disk full'
      - HTTP/1.1 503 Service Unavailable
      - 'Ошибка: нет данных'
      - 错误：参数缺失
    counterexamples: ['Fehler: 0', Forbidden City, 'Errors found: none', 'Error: none', 'Failed: 0', 'Standard error: high', Ticket closed as invalid, Error handling in Go, HTTP/1.1 200 OK, 404 rows, 'Tests failed: 0', 'Invalid rows: 0', 'Last Error: N/A', ENOENT means that a file is missing]
  - match: ['\{''status'': ''error''']  # A Python dictionary that was printed, not encoded as JSON.
    examples: ["{'status': 'error', 'message': 'no access'}"]
    counterexamples: ["{'status': 'ok'}"]
  - match: ['(?:/bin/)?(?:bash|sh|zsh|cat|ls|cd|rm|cp|mv|mkdir|sed|grep|find|head|tail|chmod|curl|tar|python3?): .{1,300}\n?\Z']
    tools: 'bash|shell|terminal|exec|command'
    examples: ['cat: a.txt: Is a directory']
    counterexamples: ['name: cat']

# Anywhere in the start and the end of a command's output. A group holds the message.
lines:
  - outcome: pending
    certain: true
    match: ['^\[The command has no new output after', '^<(?:command with )?shellId: \w+ is still running']
    examples: ['[The command has no new output after 30 seconds. You may wait longer.]']
    counterexamples: [There is no new output]
  - cause: timeout
    certain: true
    match: ['^[\[<]?(?:The c|C)ommand timed out after \d']
    examples: ['[The command timed out after 120 seconds.]']
    counterexamples: ['  log("Command timed out after 5s")']
  # Prose or broken quoting was sent to the shell.
  - cause: invalid_input
    certain: true
    message: match
    needs: [not found, unexpected]
    match:
      - '^(?:/usr)?(?:/bin/)?(?:ba)?sh: (?:line \d+: |\d+: )?(?!Rscript|R:)(?:[A-Z][A-Za-z]*+|\S{0,40}[^\w\s+]): (command not found)'
      - '^(?:/usr)?(?:/bin/)?(?:ba)?sh: (?:-c: |eval: )?(?:line \d+: |\d+: )?([Ss]yntax error|unexpected EOF)'
    examples: ['/bin/bash: line 3: There: command not found', 'bash: -c: line 1: syntax error near unexpected token']
    counterexamples: ['bash: javac: command not found']
  - cause: missing_dependency
    certain: true
    message: match
    match:
      - '^zsh:(?:\d+:)? (command not found: \S{1,80})'
      - '^(?!\S*(?:rc|profile): )(?:[\w./-]++: ){0,2}(?:line \d+: |\d+: )?(?:[\w.-]*+/)*+([\w.+-]{1,80}: command not found)$'
      - '^[\w./-]++: \d+: (?:[\w.-]*+/)*+([\w.+-]{1,80}: not found)$'
      - '^[\w./-]*sh: (?:line \d+: )?\S{0,200}/bin/([\w.+-]{1,80}: No such file or directory)'
      - '^(''[\w.+-]{1,80}'' is not recognized) as an internal'
      - '^\S{1,80} ?: The term (''[\w.+-]{1,80}'' is not recognized)'
      - '^(?:/usr/bin/)?env: [''‘]?([\w.+-]{1,80}[''’]?: No such file or directory)'
    examples: ['/bin/bash: line 9: javac: command not found', '/bin/sh: 1: xxd: not found', 'zsh: command not found: mvn']
    counterexamples: ['/root/.bashrc: line 3: pyenv: command not found', '  echo "javac: command not found"', expect not found]
  - cause: missing_dependency
    message: match
    within: 12
    match:
      - '^(?:E +)?(?:\w+Error|\S{0,200}python[\d.]*): (No module named ''?[\w.]{1,80}''?)'
      - '^(?:Error(?: \[\w+\])?: )(Cannot find (?:module|package) ''[\w@][^''\n]{0,80}'')'
      - '(Command "[\w.+-]{1,80}" not found)'
      - 'error while loading shared libraries: ([\w.+-]{1,80}: cannot open)'
      - '^error: (linker `[\w.+-]{1,80}` not found)'
      - '^\S++ (no required module provides package [\w./-]{1,200})'
      - '(cannot load such file -- \w[\w/-]{0,80})'
    examples: ["ModuleNotFoundError: No module named 'scipy'", '/usr/bin/python3: No module named pytest', "Error: Cannot find module 'left-pad'"]
    counterexamples: ["  ModuleNotFoundError: No module named '_distutils_hack'", "Error: Cannot find module './mine'"]
  # An installer that cannot reach its index goes on to say that the package does not exist.
  - cause: unavailable
    within: 6
    match: ['^WARNING: Retrying \(Retry\(total=0.*+\n(ERROR: Could not .*+)']
    examples: ["WARNING: Retrying (Retry(total=0)) after connection broken\nERROR: Could not find a version"]
    counterexamples: ["WARNING: Retrying (Retry(total=0)) after connection broken\nCollecting a"]
  # The reports of test runners.
  - cause: check_failed
    message: details
    match:
      - '^=*+ ?(?:\d+ \w+, ){0,6}[1-9]\d* (?:failed|errors?)(?:, \d+ \w+)*+(?: in [\d.]+ ?s| =|$)'
      - '^ *+(?:Tests?|Test Files|Test Suites):? +[1-9]\d* failed'
      - '^ *+[1-9]\d* (?:failing|tests? failed)$'
      - '^(?:FAILED (?:\((?:failures|errors)=|\S+::)|FAIL: \w+ \(|--- FAIL: |FAIL$|test result: FAILED|not ok \d|# fail [1-9])'
      - '^ {0,2}FAIL[ \t]++\S*[/.]\w'
      - '^ *+(?:✕|✘ \[fail\]:) \S'
      - '^(?:\[\w+\] )?Tests run: \d+, Failures: (?:[1-9]|0, Errors: [1-9])'
      - '^\d+ (?:examples|tests|runs), (?:\d+ assertions, )?[1-9]\d* failures?'
    examples: ['==== 1 failed, 66 passed in 3.15s ====', 'Tests:       10 failed, 2 passed', FAILED (failures=5), '--- FAIL: TestSum (0.00s)', '  2 failing']
    counterexamples: ['120 passed. 0 failed. 0 errors.', '==== 3 passed, 1 xfailed in 0.1s ====', 'Tests run: 4, Failures: 0, Errors: 0']
  # The reports of compilers, linters and build tools.
  - cause: check_failed
    message: details
    match:
      - '^[\w./@-]++(?:\(\d+,\d+\):|:\d+(?::\d+)?(?::| -)) (?:fatal )?error(?::| [A-Z]+\d+:)'
      - '^ ++\d+:\d+ ++error  '
      - '^error(?:\[E\d+\]: | TS\d+: |: could not compile)'
      - '^# [\w./-]++(?: \[.*\])?\n(?:vet: )?[\w./-]+\.go:\d+:\d+: '
      - '^Found [1-9]\d* errors?(?:\.$| in \d| \(\d)'
      - '^(?:\[\w+\] )?BUILD FAIL(?:URE|ED)'
    examples: ["src/a.ts(1,28): error TS6133: 'x' is never read.", 'Main.java:4: error: cannot find symbol', '[INFO] BUILD FAILURE']
    counterexamples: ['src/a.ts:12:  error: string;', 'a.c:3:1: warning: unused variable']
  # An exception that ended a program.
  - message: exception
    within: 3
    match:
      - '^(?:Error: )? *+File ".*", line \d+.*+\n(?:    .*+\n){0,6}((?:[a-z_][\w.]*\.)?[A-Z]\w*+(?::.*+)?)$'
      - '^([\w.]*(?:Error|Exception)\b.*+)(?:\n(?!    at ).*+){0,8}(?:\n    at .*+)++'
      - '^Exception in thread "[^"\n]*+" (.*+)(?:\n\s++(?:at |\.\.\. |Caused by).*+)*+'
      - '^(panic: .*+|thread ''.*'' panicked at .*+)(?:\n.*+)*+'
    examples:
      - "Traceback (most recent call last):\n  File \"a.py\", line 2, in <module>\n    f()\nNameError: name 'f' is not defined"
      - "TypeError: x is not a function\n    at main (/app/a.js:3:1)"
    counterexamples: ["  Traceback (most recent call last):\n    File \"site.py\", line 1\n  ImportError: x\nRemainder of file ignored"]
  # npm's own errors, which end with a line about its log.
  - match: ['^npm (?:ERR!|error) (?:Missing script.*+|code E(?!LIFECYCLE)\w++\n.*+)']
    examples: ['npm error Missing script: "x"', "npm ERR! code E404\nnpm ERR! 404 Not Found"]
    counterexamples: [npm warn deprecated a, "npm ERR! code ELIFECYCLE\nnpm ERR! errno 1"]
  # A program's last word.
  - within: 0
    needs: [no such file, denied, 'fatal:', error, fail, 'e: unable', segmentation]
    match:
      - '^[\w./-]++: .{0,300}(?:No such file or directory|Permission denied).{0,20}$'
      - '^(?:fatal|E|[Ee]rror|ERROR|FAILURE|FAILED|FAIL|[\w.-]++: error): (?![Nn]one|0\b).*+'
      - '^make(?:\[\d+\])?: \*\*\* .*+'
      - '^(?:\S++: line \d++: ++\d++ )?Segmentation fault\b.*+'
    examples: ["ls: cannot access 'a': No such file or directory", 'fatal: not a git repository', 'make: *** [all] Error 2']
    counterexamples: ['Error: none', '  raise Error: x']
  # A row of a table, which explains an exit code. It is last, as the report of a failure may hold such a row too.
  - outcome: pending
    needs: [pending, queued, progress]
    match: ['^[\w*][^\t\n]{0,80}?(?:\t| {2,40}+)(?i:pending|queued|in[ _]progress)(?:(?:\t| {2,40}+)(?:\d|http|-).*+)?$']
    examples: ["lint\tpass\t12s\nunit (3.12)\tpending\t0\thttps://ci.example/1", 'deploy    in_progress']
    counterexamples: ['    state = pending', '12 orders are pending']

# The lines of a failed check that say which parts failed, and how.
details:
  - match:
      - '^ *+(?:FAILED|FAIL|ERROR|--- FAIL|not ok)\b:?[ \t].*+'
      - '^ *+(?:[✕✘×✗●]|\d+\)) (?!Console).*+'
      - '^E {2,}\S.*+'
      - '^_{3,} .* _{3,}$'
      - '^ *+[\w.]*(?:Error|Exception)(?: \[\w+\])?: .*+'
      - '^ *+(?:[\w./-]++:(?:\d+:)? )?(?i:expected|received|actual|got|want|left|right)\b.*+'
      - '^ ++\w+_test\.go:\d+: .*+'
      - '^(?:vet: )?[\w./-]+\.go:\d+:\d+: .*+'
      - '^(?:[\w./-]++:\d++:\d++: )?[A-Z]{1,4}\d{3,4} .*+'  # A linter's rule.
      - '^ *+(?:[\w./@(),:-]++ ++(?:- )?)?(?:fatal )?error(?::| [A-Z]+\d+:|\[E|  ).*+'
      - '^\[ERROR\] .*+'
    examples: ['FAILED tests/a.py::test_sum - assert 3 == 4', '  ✕ adds (3 ms)', 'E   assert 3 == 4', '    Expected: 4', 'a.c:3:1: error: no type']
    counterexamples: ['1 failed, 3 passed in 0.2s', '  ✓ adds']

# At the start of a user message that a validator or a harness wrote.
complaints:
  - cause: invalid_input
    match:
      - '(?i:(?:(?:output|schema|json|response|guardrail) )?validation (?:failed|errors?|feedback))\b'
      - '\d+ validation errors?\b'
      - '(?i:(?:invalid|malformed) (?:json|format|output|response|tool call|action)|format error|(?:failed to|could not|unable to) parse)\b'
      - 'Your (?:last |previous )?(?:output|response|reply|answer) (?:was not|is not|did not|could not be|failed) (?:a )?(?:valid|formatted|parsed|match the (?:schema|format)|(?:contain|include) a tool|validation)'
      - '(?:\[ERROR\] )?You did not use a tool'
      - 'Please always provide EXACTLY ONE action'
      - '(?:Validierung fehlgeschlagen|Échec de (?:la )?validation|Error de validación|Falha na validação|Validazione fallita|Ошибка валидации|فشل التحقق|सत्यापन विफल|验证失败|校验失败|驗證失敗|検証エラー|검증 실패|การตรวจสอบล้มเหลว)'
    examples: ['Validation failed: name is empty', '2 validation errors for Plan', 'Invalid JSON: expected a value', 验证失败：名称为空]
    counterexamples: [Validation is what I need help with, Your answer was helpful]
  - match:
      - '(?:Observation: )?(?:\[ERROR\]|(?:ERROR|Error|[\w.]{1,60}(?:Error|Exception)):)'
      - 'Traceback \(most recent call last\):'
      - '(?:exitcode: |<returncode>|Exit code:? )-?[1-9]'
    examples: ['Error: no code block was found', "exitcode: 1 (execution failed)\nCode output: no"]
    counterexamples: ['I get Error: 12 when I log in', 'exitcode: 0 (execution succeeded)']
