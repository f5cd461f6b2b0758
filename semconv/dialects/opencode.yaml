name: opencode
extends: vercel
scopes: [opencode]
fields:
  # The rest of a result is for the display, and the model never sees it.
  result: [{key: ai.toolCall.result, path: output}]
  exit_code: [{key: ai.toolCall.result, path: metadata.exit}]
noise: ['(?<=<task id=")\w+']
advice:
  orphans: Give every file of each trace. `opencode run` exits before it exports its last spans, so there this is usual.
