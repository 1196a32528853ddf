"""The checks of a server that speaks OpenAI's API. `contract.generation` judges what they gather."""
