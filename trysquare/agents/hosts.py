"""Lists the hosts of the providers that the agents know by name. They were read from the agents' own code."""

import json
import re

from trysquare.spec.network import entry_of

_AWS = " ".join(
    f"{name}.{{region}}.amazonaws.com" for name in ("bedrock-runtime", "bedrock", "sts", "portal.sso")
)
_AZURE = "*.openai.azure.com *.cognitiveservices.azure.com *.services.ai.azure.com"
_MODELS = {
    "amazon-bedrock": f"{_AWS} sts.amazonaws.com",
    "anthropic": "api.anthropic.com",
    "anthropic-foundry": _AZURE,
    "azure": _AZURE,
    "baseten": "inference.baseten.co",
    "cerebras": "api.cerebras.ai",
    "cloudflare-ai-gateway": "gateway.ai.cloudflare.com",
    "cloudflare-workers-ai": "api.cloudflare.com",
    "deepseek": "api.deepseek.com",
    "fireworks": "api.fireworks.ai",
    "fireworks-ai": "api.fireworks.ai",
    "github-copilot": "*.githubcopilot.com",
    "google": "generativelanguage.googleapis.com",
    "google-vertex": "aiplatform.googleapis.com {region}-aiplatform.googleapis.com oauth2.googleapis.com",
    "groq": "api.groq.com",
    "huggingface": "router.huggingface.co",
    "kimi-coding": "api.kimi.com",
    "minimax": "api.minimax.io",
    "mistral": "api.mistral.ai",
    "moonshotai": "api.moonshot.ai",
    "nvidia": "integrate.api.nvidia.com",
    "openai": "api.openai.com",
    "openai-codex": "chatgpt.com",
    "opencode": "opencode.ai",
    "opencode-go": "opencode.ai",
    "openrouter": "openrouter.ai",
    "together": "api.together.ai",
    "togetherai": "api.together.ai api.together.xyz",
    "vercel": "ai-gateway.vercel.sh",
    "vercel-ai-gateway": "ai-gateway.vercel.sh",
    "xai": "api.x.ai",
    "zai": "api.z.ai",
}
# GitHub's is left out on purpose: api.github.com renews a Copilot token, and also serves every published fix.
_SUBSCRIPTIONS = {
    "anthropic": "platform.claude.com",
    "openai": "chatgpt.com auth.openai.com",
    "openai-codex": "auth.openai.com",
    "xai": "auth.x.ai",
}
RENEWAL_HOSTS = frozenset(" ".join(_SUBSCRIPTIONS.values()).split()) - set(_MODELS.values())
"""These renew logins, and serve no model."""


def provider_hosts(provider: str) -> list[str]:
    return _MODELS.get(provider, "").split()


def subscription_hosts(provider: str) -> list[str]:
    """Return the further hosts that a stored login needs, for its model and for its renewal."""
    return _SUBSCRIPTIONS.get(provider, "").split()


def named_hosts(settings: object) -> list[str]:
    """Return the host of each value that is a URL, at any depth of the settings."""
    urls = re.findall(r'"((?:https?|wss?)://[^"\s]+)"', json.dumps(settings, default=str))
    return [entry for entry in map(entry_of, urls) if entry]
