"""What genai-prices lacks or has wrong, by litellm's table. A model is PROVIDER/NAME, in the ids of genai-prices."""

# What a provider accepts before any model's name.
PREFIXES = {"google": "models/"}
# Listed with no prices, because they have none.
FREE_MODELS = "openrouter/*:free"
# The library gives a resold model its maker's price. For these sellers, that is right only for these makers.
RESOLD_AT_LIST_PRICE = {"azure": ["openai"]}

# Aliases that the library still matches to an older model.
MOVED = {
    "mistral/mistral-large-latest": "mistral/mistral-large-4",
    "mistral/mistral-medium": "mistral/mistral-medium-latest",
}
# Patterns for models that the library lacks, each with one that costs the same. An entry of the library's own wins.
UNLISTED = {
    "anthropic/claude-mythos-5": "anthropic/claude-fable-5",
    "anthropic/claude-mythos-5-1": "anthropic/claude-fable-5-1",
    "mistral/ministral-3b-latest": "mistral/ministral-3b-2512",
    "mistral/ministral-14b-latest": "mistral/ministral-14b-2512",
    "mistral/ministral-3-3b-2512": "mistral/ministral-3b-2512",
    "mistral/ministral-3-8b-2512": "mistral/ministral-8b-2512",
    "mistral/ministral-3-14b-2512": "mistral/ministral-14b-2512",
    "mistral/mistral-large-3": "mistral/mistral-large-2512",
    "mistral/mistral-vibe-cli-latest": "mistral/mistral-medium-latest",
    "mistral/mistral-vibe-cli-with-tools": "mistral/mistral-medium-latest",
    "mistral/mistral-vibe-cli-fast": "mistral/mistral-small-latest",
    "mistral/zai-glm-5": "mistral/zai-glm-5-3",
    "mistral/zai-glm-latest": "mistral/zai-glm-5-3",
    "openai/gpt-daybreak-blue-latest": "openai/gpt-5.6-sol",
    "openai/gpt-daybreak-red-latest": "openai/gpt-5.6-cyber",
    "openrouter/anthropic/claude-fable-5.2": "anthropic/claude-fable-5-2",
    "openrouter/google/gemini-4-hydrogen": "google/gemini-4-hydrogen",
    "openrouter/openai/gpt-6.2-astra": "openai/gpt-6.2-astra",
    "openrouter/openai/gpt-6.2-sol": "openai/gpt-6.2-sol",
    "x-ai/grok-4.20-*": "x-ai/grok-4.20",
    "x-ai/grok-build-latest": "x-ai/grok-4.5",
}
# In tokens, for models that the library lists without one.
WINDOWS = {
    "google/gemini-3.1-pro-preview": 1_048_576,
    "mistral/deepseek-v4-1-flash-1017": 1_048_576,
    "mistral/ministral-8b-latest": 262_144,
    "mistral/mistral-medium-latest": 262_144,
    "mistral/mistral-small-latest": 262_144,
    "mistral/zai-glm-5-3": 1_048_576,
    "mistral/zai-glm-5-3-flash": 1_048_576,
}
# Patterns for any provider's models that are billed for more than text, with what that is.
UNCOUNTED = {
    "*-search-api*": "searches",
    "*-search-preview*": "searches",
    "*deep-research*": "searches",
    "*-image*": "pictures",
}
