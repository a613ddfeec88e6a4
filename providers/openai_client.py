"""The OpenAI SDK's client, for both of its APIs."""

from providers.access import NO_KEY, Access
from providers.endpoint import Endpoint, client_options
from providers.protocol import ModelSettings

_HOSTED = "https://api.openai.com/v1"


def openai_endpoint(path: str, settings: ModelSettings) -> Endpoint:
    import openai  # slow, and reading a relayed reply does without it

    access = Access.find(settings.base_url, "OPENAI_BASE_URL", "OPENAI_API_KEY")
    if not access.key and not access.base_url:
        raise access.missing_key()
    client = openai.AsyncOpenAI(
        api_key=access.key or NO_KEY, base_url=access.address or _HOSTED, **client_options(settings, access)
    )
    return Endpoint(client, openai.OpenAIError, path, access)
