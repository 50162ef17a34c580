"""What Penny knows of each provider, as data."""

from collections.abc import Iterable
from decimal import Decimal
from fnmatch import fnmatch
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from penny.config.settings import CapField, ProfileSettings, Protocol


class Preset(Struct, frozen=True, kw_only=True):
    name: str = ""
    title: str = ""
    protocol: Protocol = "openai"
    base_url: str = ""
    # Patterns for its other hosts, each with the start of its path if the host serves other APIs too.
    hosts: tuple[str, ...] = ()
    # What the list price is multiplied by at a regional host, by pattern.
    host_surcharges: dict[str, Decimal] = {}
    # The same by the region that a response names, where an account's settings can choose one.
    region_surcharges: dict[str, Decimal] = {}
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
    # The most that the output cap may be when the profile sets none.
    largest_default_cap: int | None = None
    accepts_stream_options: bool = True
    # Its documents define the cost in its usage reports, which may therefore be lower than the computed one.
    reports_cost: bool = False
    cache_write_surcharge: Decimal = Decimal(1)
    # A `service_tier` here keeps the account's settings from choosing one that costs more than the list price.
    body: dict[str, Any] = {}


STARTER_MODEL = "ibm-granite/granite-4.0-350m"
CACHE_WRITE_SURCHARGE = Decimal("1.25")
_REGIONAL = Decimal("1.1")

_ALL = (
    Preset(
        name="openai",
        title="OpenAI",
        base_url="https://api.openai.com/v1",
        host_surcharges={"*.api.openai.com": _REGIONAL},
        price_provider="openai",
        cap_field="max_completion_tokens",
        cache_write_surcharge=CACHE_WRITE_SURCHARGE,
        body={"service_tier": "default"},
    ),
    Preset(
        name="anthropic",
        title="Anthropic",
        protocol="anthropic",
        base_url="https://api.anthropic.com",
        region_surcharges={"global": Decimal(1), "not_available": Decimal(1), "us": _REGIONAL},
        price_provider="anthropic",
        cache_write_surcharge=CACHE_WRITE_SURCHARGE,
        body={"service_tier": "standard_only"},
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
        # The cap counts in full against the tokens allowed in a minute, of which the free plan has 8,000.
        largest_default_cap=4096,
    ),
    Preset(
        name="deepseek",
        title="DeepSeek",
        base_url="https://api.deepseek.com",
        price_provider="deepseek",
    ),
    Preset(
        name="mistral",
        title="Mistral",
        base_url="https://api.mistral.ai/v1",
        host_surcharges={"api.*.mistral.ai": _REGIONAL},
        price_provider="mistral",
        accepts_stream_options=False,
        body={"service_tier": "standard_only"},
    ),
    Preset(
        name="xai",
        title="xAI",
        base_url="https://api.x.ai/v1",
        hosts=("*.api.x.ai",),
        host_surcharges={"us.api.x.ai": _REGIONAL},
        price_provider="x-ai",
        reports_cost=True,
        cap_field="max_completion_tokens",
        caps_reasoning=False,
    ),
    Preset(
        name="azure",
        title="Azure OpenAI",
        hosts=("*.openai.azure.com", "*.services.ai.azure.com/openai", "*.cognitiveservices.azure.com/openai"),
        price_provider="azure",
        key_header="api-key",
        cap_field="max_completion_tokens",
        cache_write_surcharge=CACHE_WRITE_SURCHARGE,
        body={"service_tier": "default"},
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

# Patterns for `is_among`.
ALWAYS_REASONING = (
    "gpt-[6-9]*-astra*",
    "gpt-6-[1-9]-sol*",
    "gpt-6-rosalind*",
    "gpt-[5-9]*-pro*",
    "o[134]",
    "o[134]-*",
    "claude-fable-*",
    "claude-mythos-*",
    "claude-opus-5-[5-9]*",
    "claude-sonnet-5-[5-9]*",
    "gemini-2-5-pro*",
    "gemini-[3-9]*",
    "gemini-helium*",
    "gemini-pro-latest",
    "gemini-flash-latest",
)
# The output cap leaves out their reasoning, whichever gateway they are reached through.
UNCAPPED_REASONING = ("*grok*",)
# Of those, the ones that do not reason, and the ones that obey an effort of "none".
_NEVER_REASONING = ("*non-reasoning*",)
_OPTIONAL_REASONING = ("grok-4-3", "grok-4-3-*")


def is_among(model: str, patterns: Iterable[str]) -> bool:
    """Gateways put the maker before a model's name, and differ on dots and dashes, so patterns have dashes alone."""
    name = model.lower().rpartition("/")[2].replace(".", "-")
    return any(fnmatch(name, pattern) for pattern in patterns)


def skips_reasoning(settings: ProfileSettings) -> bool:
    is_off = settings.reasoning_effort == "none" and not any("reasoning" in key.lower() for key in settings.extra_body)
    return is_among(settings.model, _NEVER_REASONING) or (is_off and is_among(settings.model, _OPTIONAL_REASONING))


def preset_for_protocol(protocol: Protocol) -> Preset:
    return PRESETS[protocol.removesuffix("-responses")]


def preset_for_url(base_url: str) -> Preset:
    url = urlsplit(base_url)
    for preset in (preset for preset in _ALL if not preset.is_local):
        for pattern in (urlsplit(preset.base_url).netloc, *preset.hosts, *preset.host_surcharges):
            host, slash, path = pattern.partition("/")
            if fnmatch(url.hostname or "", host) and url.path.startswith(slash + path):
                return preset
    return UNKNOWN_HOST


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
