# What tools put around their output. docs/reference/outcomes.md describes each list.

# Whole lines before or after the output. A look-ahead at the start only makes a miss quicker.
envelopes:
  - match:
      - '<(?:returncode|exit_code|exit-code)>(?P<code>-?\d+)</[\w-]+>'
      - '<shellId: \w+ completed with exit code (?P<code>-?\d+)>'
      - '<exited with exit code (?P<code>-?\d+)>'
      - '(?=[\[(ETCcPpS])[\[(]?(?:Error: )?(?:The )?(?:[Cc]ommand|[Pp]rocess|Script) (?:completed|finished|exited|failed|ended) with (?:non-zero )?(?:exit |return )?(?:code|status):? (?P<code>-?\d+)\.?[\])]?'
      - '(?=[\[(EeRr])[\[(]?(?:Error: )?(?:[Ee]xit|EXIT|[Rr]eturn|Exited with)[ _]?(?:[Cc]ode|CODE|[Ss]tatus)(?::? |[:=])(?P<code>-?\d+)(?: \([\w ]{1,30}\))?[\])]?'
    examples:
      - <returncode>1</returncode>
      - '<shellId: 4 completed with exit code 2>'
      - '[The command completed with exit code 0.]'
      - Process exited with code 254
      - Exit code 1
      - 'Return code: -9'
      - 'exitcode: 1 (execution failed)'
    counterexamples: [Exit code 1 means that nothing matched, '    return code', 'exit_code = 1']
  - match:
      - '</?(?:output|output_head|output_tail|stdout|stderr|untrusted_context)>'
      - '(?:Output|STDOUT|STDERR|[Ss]tdout|[Ss]tderr):'
      - '=== (?:STDOUT|STDERR|EXECUTION INFO|EXECUTION TIMEOUT) ==='
      - '(?:Chunk ID|Original token count|Process Group PGID|Execution time|Timeout limit|Signal|Background PIDs): .{1,40}'
      - 'Total output lines: \d+'
      - 'Wall time:? [\d.]+ seconds'
      - Script completed
      - '(?:Error|Stderr|Output|Stdout): \((?:none|empty)\)'
      - 'Command: .*+\nDirectory: .*+'
      - 'Command executed(?:\.| in terminal .{1,300})'
      - '\[\w++(?: for .{1,300})?\] Result:'
      - '(?:New Terminal Output|Current Terminal Screen):'
      - '[\[(](?:Current working directory|Python interpreter|Open file|Current directory): .{0,300}'
      - 'bash-\$'
      - '(?:\(\w++\) )?\w++@[\w.-]++:[~/]\S{0,200}[#$] ?'  # An idle prompt.
    examples: [<output>, 'Chunk ID: 826e32', Wall time 9.0 seconds, '(Open file: n/a)', '=== STDERR ===', 'root@box:/app# ', "[read_file for 'a'] Result:"]
    counterexamples: ['Output: 12 rows', <html>, 'root@box:/app# ls']

exit_code_keys: [exit_code, exitCode, returncode, return_code, returnCode, exit_status, exitStatus, exit]
status_keys: [status, state, status_code, statusCode, http_status, httpStatus, code]
success_keys: [success, ok, successful, succeeded]
timeout_keys: [timed_out, timedOut]
message_keys: [error, errors, error_message, errorMessage, errorMessages, message, msg, detail, reason, output, stdout, stderr, body, result, content, text]
failed_statuses: [error, failed, failure, fail]
pending_statuses: [pending, running, queued, in_progress, in progress, inprogress, processing, waiting, starting, provisioning, building, downloading, converting]

# Tools' names, in lower case and split into words.
waiting_tools:
  - match: ['^(?!.*\b(?:browser|playwright|page|selector|element|text)\b).*\b(?:wait|await|poll)\b', '\b(?:task|bash|job|agent) output\b']
    examples: [wait agent, poll job, task output]
    counterexamples: [browser wait for, get waitlist]
command_tools:
  - match:
      - '\b(?:bash|sh|shell|powershell|terminal|cmd|command|exec|python|ipython|repl|interpreter|stdin|pytest|lint|compile)\b'
      - '\b(?:run|execute) (?:code|script|cell|tests?|build|checks?)\b'
      - '^(?:run|execute|tests?|build|make|code execution)$'
    examples: [bash, exec command, local python execute, run tests]
    counterexamples: [execute trade, get test drive]
reading_tools:
  - match: ['\b(?:search|grep|find|read|view|open|cat|fetch|retrieve|scrape|extract|logs|docs)\b']
    examples: [web search, read file, get logs]
    counterexamples: [create thread, click]
lookup_tools:
  - match: ['^(?!.*\b(?:and|or|set|update|create|change|post|put|send|add|delete|save|write|publish|submit)\b).*\b(?:get|describe|show|inspect|lookup|look up|status)\b']
    examples: [get job, mcp ci describe run, payment status]
    counterexamples: [run job, update order status, post status, get or create user]

# Programs whose output is what they read, and so may mention errors.
reading_programs: [cat, sed, awk, head, tail, nl, less, more, ls, find, tree, wc, sort, uniq, cut, jq, strings, echo, printf, cd, pwd, sleep, 'true', journalctl, dmesg, git log, git show, git status, git blame, docker logs, kubectl logs]
# The same, and their exit code 1 says that they found nothing, or found a difference.
searching_programs: [grep, egrep, fgrep, zgrep, rg, ag, ack, pgrep, which, diff, cmp, test, '[', '[[', command -v, lsof, git grep, git diff]
# Programs that run the agent's own code, whose errors are not the tool's.
running_programs: [python, python3, node, ruby, java, pytest, tsx, deno, Rscript]
# Programs that run no code of the agent's, so that their failure is never a failed check.
utility_programs: [git, gh, cp, mv, rm, rmdir, mkdir, ln, chmod, chown, touch, tar, unzip, curl, wget, scp, rsync, apt, apt-get, brew, kill, aws, gcloud, az, helm, terraform]
