name: botocore
extends: genai
scopes: [opentelemetry.instrumentation.botocore]
# It copies Bedrock's `inputTokens`, and records no total that would show this.
input_excludes_cache: true
