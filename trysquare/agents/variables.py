"""Lists the variables of the user's shell that an agent needs in order to reach its provider."""

import re

from trysquare.network.door import CERTIFICATE_VARIABLES, PROXY_VARIABLES

NETWORK = (*PROXY_VARIABLES, "NO_PROXY", "no_proxy", *CERTIFICATE_VARIABLES)
FILE_VARIABLES = {
    *CERTIFICATE_VARIABLES,
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
}
"""Each of these variables names a path, which the sandbox must show."""

_CLOUDFLARE = "CLOUDFLARE_API_KEY CLOUDFLARE_API_TOKEN CLOUDFLARE_ACCOUNT_ID CLOUDFLARE_GATEWAY_ID"
_BESIDE_THE_USUAL_KEY = {
    "amazon-bedrock": "AWS_PROFILE AWS_REGION AWS_DEFAULT_REGION AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY "
    "AWS_SESSION_TOKEN AWS_BEARER_TOKEN_BEDROCK AWS_ROLE_ARN AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONFIG_FILE "
    "AWS_SHARED_CREDENTIALS_FILE",
    "anthropic": "ANTHROPIC_AUTH_TOKEN ANTHROPIC_OAUTH_TOKEN ANTHROPIC_BASE_URL",
    "azure": "AZURE_OPENAI_API_KEY AZURE_OPENAI_BASE_URL AZURE_OPENAI_RESOURCE_NAME AZURE_OPENAI_API_VERSION "
    "AZURE_OPENAI_DEPLOYMENT_NAME_MAP AZURE_RESOURCE_NAME",
    "cloudflare-ai-gateway": _CLOUDFLARE,
    "cloudflare-workers-ai": _CLOUDFLARE,
    "fireworks-ai": "FIREWORKS_API_KEY",
    "github-copilot": "COPILOT_GITHUB_TOKEN",
    "google": "GEMINI_API_KEY GOOGLE_GENERATIVE_AI_API_KEY",
    "google-vertex": "GOOGLE_CLOUD_API_KEY GOOGLE_CLOUD_PROJECT GCLOUD_PROJECT GOOGLE_CLOUD_LOCATION "
    "GOOGLE_APPLICATION_CREDENTIALS",
    "huggingface": "HF_TOKEN",
    "kimi-coding": "KIMI_API_KEY",
    "moonshotai": "MOONSHOT_API_KEY",
    "moonshotai-cn": "MOONSHOT_API_KEY",
    "openai": "OPENAI_BASE_URL",
    "opencode-go": "OPENCODE_API_KEY",
    "qwen-token-plan": "QWEN_TOKEN_PLAN_TEAM_API_KEY",
    "qwen-token-plan-cn": "QWEN_TOKEN_PLAN_TEAM_CN_API_KEY",
    "togetherai": "TOGETHER_API_KEY",
    "vercel": "AI_GATEWAY_API_KEY",
    "vercel-ai-gateway": "AI_GATEWAY_API_KEY",
}
CLOUD_FILES = {
    "amazon-bedrock": (".aws/config", ".aws/credentials", ".aws/sso/cache"),
    "google-vertex": (".config/gcloud/application_default_credentials.json",),
}
"""A cloud's own tools keep a login in these files of the user's home."""


def provider_variables(provider: str) -> list[str]:
    """Return the variables of this provider alone, so that the agent gets none of the shell's other keys."""
    usual = re.sub(r"\W", "_", provider.upper()) + "_API_KEY"
    return [usual, *_BESIDE_THE_USUAL_KEY.get(provider, "").split()]
