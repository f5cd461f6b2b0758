# The spans that inputs/transcripts makes. ATIF and plain messages can come from any of the coding agents.
name: transcripts
extends: genai
scopes: [steadyspan.transcripts]
noise: ['<shellId: \w+', 'Process Group PGID: \d+', 'Chunk ID: \w+', 'Wall time: [\d.]+']
advice:
  tokens: The transcript records no token counts. Keep each reply's `usage`, or in ATIF its `metrics`.
  tools: The transcript records no tool calls.
  tool_content: The transcript has no result for some calls, as when the agent was interrupted.
  errors: The transcript does not say why these calls failed.
