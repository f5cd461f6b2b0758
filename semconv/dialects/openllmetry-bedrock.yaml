name: openllmetry-bedrock
extends: openllmetry
scopes: [opentelemetry.instrumentation.bedrock]
# It copies Bedrock's `inputTokens`, and its total leaves the cache out too.
input_excludes_cache: true
