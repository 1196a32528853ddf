"""The client of OpenAI's chat API, as vLLM, llama.cpp and their like speak it."""
