"""Token counts and what they cost."""

from dataclasses import replace

from providers.json_text import Document
from providers.protocol import Prices, Usage


def tokens(counts: Document | None, name: str) -> int:
    """Compatible servers leave counts out, or send null."""
    return int((counts or {}).get(name) or 0)


def openai_usage(counts: Document | None, input_name: str, output_name: str) -> Usage | None:
    """OpenAI's two APIs differ only in what they call input and output."""
    if not counts:
        return None
    input_details = counts.get(f"{input_name}_details")
    read, written = tokens(counts, input_name), tokens(counts, output_name)
    reasoning = tokens(counts.get(f"{output_name}_details"), "reasoning_tokens")
    reasoning = reasoning or tokens(counts, "reasoning_tokens")
    # xAI and Gemini leave reasoning out of the output, which only the total shows.
    hidden = max(tokens(counts, "total_tokens") - read - written, reasoning if reasoning > written else 0)
    return Usage(
        input_tokens=read,
        output_tokens=written + hidden,
        cached_tokens=tokens(input_details, "cached_tokens"),
        cache_write_tokens=tokens(input_details, "cache_write_tokens"),
        reasoning_tokens=reasoning or hidden,
    )


def added(first: Usage | None, second: Usage | None) -> Usage | None:
    """Of counts that have no price yet."""
    if first is None or second is None:
        return first or second
    return Usage(
        first.input_tokens + second.input_tokens,
        first.output_tokens + second.output_tokens,
        first.cached_tokens + second.cached_tokens,
        first.cache_write_tokens + second.cache_write_tokens,
        first.reasoning_tokens + second.reasoning_tokens,
    )


def priced(usage: Usage | None, prices: Prices | None) -> Usage | None:
    if usage is None or prices is None:
        return usage
    uncached = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
    per_million = (
        uncached * prices.input
        + usage.cached_tokens * (prices.input if prices.cached is None else prices.cached)
        + usage.cache_write_tokens * (prices.input if prices.cache_write is None else prices.cache_write)
        + usage.output_tokens * prices.output
    )
    return replace(usage, cost=per_million / 1_000_000)
