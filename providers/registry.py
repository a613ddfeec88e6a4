"""From `PREFIX/NAME` to a provider. An SDK is imported only when its prefix is asked for."""

from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points

from providers.protocol import ModelSettings, Provider, ProviderSetupError, Throttle

ENTRY_POINT_GROUP = "trialscope.providers"
ProviderFactory = Callable[[str, ModelSettings, Throttle | None], Provider]
"""What an entry point names. Its first argument is the model's name without the prefix."""

_BUILT_IN = {
    "openai": "providers.openai_chat:ChatProvider",
    "responses": "providers.openai_responses:ResponsesProvider",
    "anthropic": "providers.anthropic_messages:AnthropicProvider",
}
_SCRIPTED_FORMS = ["scripted/reference", "scripted/noop", "scripted/FILE"]


def create_provider(model: str, settings: ModelSettings, throttle: Throttle | None = None) -> Provider:
    """Scripted agents need their suite, so the recorder builds those itself."""
    prefix, _, name = model.partition("/")
    entry = _find(prefix)
    if entry is None or not name.strip():
        raise ProviderSetupError(f"Unknown model {model!r}. Use one of: {', '.join(_known_forms())}.")
    try:
        factory: ProviderFactory = entry.load()
    except Exception as error:
        cause = " ".join(str(error).split())
        raise ProviderSetupError(f"The provider {prefix}/ failed to load: {cause}") from error
    return factory(name, settings, throttle)


def _find(prefix: str) -> EntryPoint | None:
    if prefix in _BUILT_IN:
        return EntryPoint(prefix, _BUILT_IN[prefix], ENTRY_POINT_GROUP)
    return next(iter(entry_points(group=ENTRY_POINT_GROUP, name=prefix)), None)


def _known_forms() -> list[str]:
    added = sorted(entry_points(group=ENTRY_POINT_GROUP).names - _BUILT_IN.keys())
    return [f"{prefix}/NAME" for prefix in (*_BUILT_IN, *added)] + _SCRIPTED_FORMS
