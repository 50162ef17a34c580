"""What Penny knows of each provider, as data."""

from decimal import Decimal
from fnmatch import fnmatch
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from penny.config.settings import CapField, Protocol


class Preset(Struct, frozen=True, kw_only=True):
    name: str = ""
    title: str = ""
    protocol: Protocol = "openai"
    base_url: str = ""
    # A pattern, where the host differs from one account to the next.
    host: str = ""
    # Runs on the user's own machine: it needs no key, and set-up writes a price of 0.
    is_local: bool = False
    # The daemon runs the model itself, so the address is not the profile's to choose.
    is_embedded: bool = False
    # The provider's id in genai-prices.
    price_provider: str = ""
    # Empty means the protocol's usual header.
    key_header: str = ""
    cap_field: CapField = "max_tokens"
    caps_reasoning: bool = True
    accepts_stream_options: bool = True
    # Its documents define the cost in its usage reports, which may therefore be lower than the computed one.
    reports_cost: bool = False
    # Its models are not shown the JSON Schema that their answer is held to, so the prompt spells it out.
    needs_schema_in_prompt: bool = False
    cache_write_surcharge: Decimal = Decimal(1)
    body: dict[str, Any] = {}


STARTER_MODEL = "ibm-granite/granite-4.0-350m"
CACHE_WRITE_SURCHARGE = Decimal("1.25")

_ALL = (
    Preset(
        name="openai",
        title="OpenAI",
        base_url="https://api.openai.com/v1",
        price_provider="openai",
        cap_field="max_completion_tokens",
        cache_write_surcharge=CACHE_WRITE_SURCHARGE,
        # Left unset, the tier comes from the project's settings and may cost more than the list price.
        body={"service_tier": "default"},
    ),
    Preset(
        name="anthropic",
        title="Anthropic",
        protocol="anthropic",
        base_url="https://api.anthropic.com",
        price_provider="anthropic",
        cache_write_surcharge=CACHE_WRITE_SURCHARGE,
    ),
    Preset(
        name="gemini",
        title="Google Gemini",
        protocol="gemini",
        base_url="https://generativelanguage.googleapis.com",
        price_provider="google",
    ),
    Preset(
        name="openrouter",
        title="OpenRouter",
        base_url="https://openrouter.ai/api/v1",
        price_provider="openrouter",
        reports_cost=True,
        cap_field="max_completion_tokens",
        cache_write_surcharge=CACHE_WRITE_SURCHARGE,
        # By default it drops the middle of a prompt that overflows a small model.
        body={"plugins": [{"id": "context-compression", "enabled": False}]},
    ),
    Preset(
        name="groq",
        title="Groq",
        base_url="https://api.groq.com/openai/v1",
        price_provider="groq",
        cap_field="max_completion_tokens",
    ),
    Preset(
        name="deepseek",
        title="DeepSeek",
        base_url="https://api.deepseek.com",
        price_provider="deepseek",
        needs_schema_in_prompt=True,
    ),
    Preset(
        name="mistral",
        title="Mistral",
        base_url="https://api.mistral.ai/v1",
        price_provider="mistral",
        accepts_stream_options=False,
    ),
    Preset(
        name="xai",
        title="xAI",
        base_url="https://api.x.ai/v1",
        host="*api.x.ai",
        price_provider="x-ai",
        reports_cost=True,
        cap_field="max_completion_tokens",
        caps_reasoning=False,
    ),
    Preset(
        name="azure",
        title="Azure OpenAI",
        host="*.openai.azure.com",
        price_provider="azure",
        key_header="api-key",
        cap_field="max_completion_tokens",
        cache_write_surcharge=CACHE_WRITE_SURCHARGE,
    ),
    Preset(name="ollama", title="Ollama", protocol="ollama", base_url="http://127.0.0.1:11434", is_local=True),
    Preset(name="llamacpp", title="llama.cpp", base_url="http://127.0.0.1:8080/v1", is_local=True),
    Preset(name="vllm", title="vLLM", base_url="http://127.0.0.1:8000/v1", is_local=True),
    Preset(name="lmstudio", title="LM Studio", base_url="http://127.0.0.1:1234/v1", is_local=True),
    Preset(
        name="local",
        title="Embedded model",
        protocol="local",
        base_url="http://localhost/v1",
        is_local=True,
        is_embedded=True,
    ),
)
PRESETS = {preset.name: preset for preset in _ALL}
UNKNOWN_HOST = Preset()

# Older models that refuse the default output cap.
SMALL_OUTPUT_CAPS = {"gpt-3.5*": 4096, "gpt-4-turbo*": 4096, "gpt-4-*-preview": 4096, "claude-3-[hos]*": 4096}


def preset_for_protocol(protocol: Protocol) -> Preset:
    return PRESETS[protocol.removesuffix("-responses")]


def preset_for_url(base_url: str) -> Preset:
    host = urlsplit(base_url).hostname or ""
    for preset in _ALL:
        if not preset.is_local and fnmatch(host, preset.host or urlsplit(preset.base_url).netloc):
            return preset
    return UNKNOWN_HOST


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
