# Servers that speak OpenAI's API.
- says: |
    maximum context length is N tokens
    exceeds the available context size
    is longer than the model's context length
    context_length_exceeded
  codes: [ContextTooShort]
  party: client
  cause: The prompt and max_tokens together are more than the server's context, which may be far less than the model
    was trained for.
  fix: shorten the prompt or lower max_tokens, or raise --max-model-len (vLLM), --context-length (SGLang) or
    --ctx-size, which the --parallel slots may divide (llama.cpp)
- says: |
    default chat template is no longer allowed
    tokenizer.chat_template is not set
  codes: [InferenceFailed]
  party: files
  cause: The tokenizer has no chat template, so the server starts and then refuses every chat. Base models have none.
  fix: serve the model's instruct version, or give the server its template with --chat-template
- says: |
    requires --enable-auto-tool-choice
    requires --tool-call-parser
    requires --jinja flag
  codes: [InferenceFailed]
  party: config
  cause: The server was started without what it needs to find tool calls in the model's text.
  fix: start it with --enable-auto-tool-choice and the model's --tool-call-parser (vLLM), or with --jinja (llama.cpp)
