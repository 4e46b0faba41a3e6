"""Finds names and secrets in text by their surroundings, then removes them wherever they stand."""

import ipaddress
import re
from collections.abc import Iterable

USER = "<user>"
SECRET = "<secret>"
IDENTIFIER = "<id>"

# Accounts and machines that identify nobody, and whose names mean something else in a log.
_GENERIC_WORDS = (
    "admin administrator ai amd app arch archlinux build cache computer cpu cuda data debian "
    "default desktop dev docker fedora gemma ggml gguf gpu guest home host intel jan laptop linux "
    "llama llm local localhost main mistral model models nixos nvidia ollama owner pc public qwen "
    "root runner server shared system test tmp ubuntu user users vm vulkan windows work"
)
# Real names that are everyday words too: removed as a folder's name, but not from a sentence.
_EVERYDAY_WORDS = (
    "art base bill block buffer chip context core dawn device disk drive driver error fast file "
    "free grant head hope info layer light load long low mark master max may memory min net new "
    "node page pat phase ram ray read rich rob run size small speed swap tensor time token total "
    "will"
)
_GENERIC, _EVERYDAY = set(_GENERIC_WORDS.split()), set(_EVERYDAY_WORDS.split())
_PUBLIC_HOSTS = ("huggingface.co", "hf.co", "github.com", "ollama.com", "ollama.ai", "localhost")
_SHORTEST_NAME = 3
_SHORTEST_SECRET = 8

_SLASH = r"(?:\\{1,4}|/)"
_WORD = r"[^\s\\/:;,'\"`<>|*?()\[\]{}=]{1,64}"
_FOLDER = rf"{_WORD}(?:'{_WORD})?"
# A name may hold spaces, but only a slash or a quote after it shows where it ends.
_SPACED = rf"{_FOLDER}(?: {_FOLDER}){{1,3}}(?=\\|/[^\s/]|['\"]|$)"
_HOST = r"[A-Za-z0-9](?:[\w.-]{0,251}[A-Za-z0-9])?"
_IPV4 = r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)"
_VALUE = r"""(?:"[^"\n]+"|'[^'\n]+'|[^\s"',;&)\]}]+)"""
_SECRET_NAME = (
    r"\b[A-Z0-9_]{0,40}(?:TOKEN|SECRET|PASSWORD|PASSWD|_KEY|APIKEY)\b"
    r"|(?i:\b(?:(?:hf|access|auth|api)[_-]?token|api[_-]?keys?|(?:admin)?password|secret)\b)"
)
SECRET_FLAG = re.compile(r"--(?:hf-token|api-key|token|(?:admin)?password|hordekey)|-hft")
SECRET_VARIABLE = re.compile(_SECRET_NAME)

_HOMES = [
    re.compile(pattern)
    for pattern in (
        rf"(?i:(?:\b[a-z]:|/mnt/[a-z]|/cygdrive/[a-z]|(?<![\w.])/[a-z]){_SLASH}"
        rf"(?:Users|Documents and Settings)){_SLASH}(?P<name>{_SPACED}|{_FOLDER})",
        rf"(?<![\w.~>])(?:/var|/usr|/export)?/(?:home|Users)/(?P<name>{_FOLDER})",
        r"(?<![\w.~>])/(?P<name>root)(?![\w.-])",
    )
]
_USERS = [
    re.compile(pattern)
    for pattern in (
        rf"[\\/](?:home|Users){_SLASH}(?P<name>{_FOLDER})",
        rf"/media/(?P<name>{_WORD})(?=/{_WORD}/)",
        rf"\b(?:USER|USERNAME|LOGNAME|SUDO_USER)[=:] ?(?P<name>{_WORD})",
        rf"(?<![\w.+-])(?P<name>[\w.+-]{{1,64}})@(?!sha256)(?=[A-Za-z<]|{_IPV4})",
    )
]
_HOSTS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # journald and syslog
        rf"^(?:\S+ +\d+ |\S+T)\d\d:\d\d:\d\d\S* (?P<name>{_HOST}) (?:[\w.@-]+\[\d+\]|kernel):",
        rf"(?<![\w\\:.>~])\\{{2,4}}(?:\?\\UNC\\)?(?P<name>{_HOST})(?=\\)",
        rf"(?<=[\w>])@(?!sha256)(?=[A-Za-z]|{_IPV4})(?P<name>{_HOST})",
        rf"(?<=[a-z])://(?P<name>{_HOST}|\[[0-9a-fA-F:]+\])(?![\w.-]*(?::[^\s/@]*)?@)",
        rf"(?:\bRPC\d*(?:\[| \()|--(?:rpc|host)[ =]|\b[A-Z_]*(?:HOST|HOSTNAME|COMPUTERNAME)=)"
        rf"(?P<name>{_HOST})(?![\w.-]*://)",
        rf"(?<![\w.:-])(?=[A-Za-z])(?P<name>{_HOST}):\d{{4,5}}(?=,{_HOST}:\d)",
        rf"(?<=\d{{4}},)(?P<name>{_HOST}):\d{{4,5}}\b",
        rf"(?<![\w./-])(?=[\w-]{{2}})(?P<name>{_HOST}):/(?=\w)",  # NFS
        r"\b(?P<name>(?:DESKTOP|LAPTOP|WIN)-[A-Z0-9]{7,11})\b",
        rf"(?P<name>{_IPV4})(?=:\d)",
        rf"(?=10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|100\.)(?P<name>{_IPV4})",
    )
]
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        rf"(?<![\w-])(?:{SECRET_FLAG.pattern})(?:=| +)(?P<name>{_VALUE})",
        rf"(?:{_SECRET_NAME})[\"']? ?[=:] ?(?!None\b|null\b| )(?![A-Z_]+:)(?P<name>{_VALUE})",
        r"(?i:\bBearer|Authorization: Basic) +(?P<name>[\w.~+/=-]{8,})",
        r"(?i:[?&](?:token|key|sig|[\w-]*signature|[\w-]*credential))=(?P<name>[^\s&\"']+)",
        r"://(?P<name>[^\s/@]{1,256})(?=@)",
        r"(?<![A-Za-z0-9])(?P<name>(?:hf_|gh[pousr]_)[A-Za-z0-9]{16,}"
        r"|(?:sk-|github_pat_)[\w-]{20,})",
    )
]
_IDENTIFIERS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<name>(?:GPU-|MIG-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})",
        r"\b(?P<name>GPU-[0-9a-f]{8,32})\b",
        r"\b(?:serial(?:[ _]?(?:number|no))?|[ul]uid|unique[ _]id)\"? *[=:] *\"?"
        r"(?P<name>(?=[\w-]*\d)[\w-]{6,})",
    )
]


class Scrubber:
    """Give it all the text first, so that a name seen in one place is removed from all."""

    def __init__(
        self,
        texts: Iterable[str],
        *,
        homes: Iterable[str] = (),
        users: Iterable[str] = (),
        hosts: Iterable[str] = (),
        secrets: Iterable[str] = (),
        identifiers: Iterable[str] = (),
    ) -> None:
        text = "\n".join(texts)
        found_secrets = [each.strip("'\"") for each in (*secrets, *_found(_SECRETS, text))]
        self._verbatim = {
            **{each: SECRET for each in found_secrets if len(each) >= _SHORTEST_SECRET},
            **dict.fromkeys((*identifiers, *_found(_IDENTIFIERS, text)), IDENTIFIER),
        }
        self._verbatim_pattern = _any_of(self._verbatim)
        self._home_pattern = _any_of(homes, before=r"(?<![\w.~>])", after=r"(?![\w.-])")
        text = self._without_secrets(text)
        # Numbered, so that two remote devices stay two.
        private = dict.fromkeys(h.lower() for h in (*hosts, *_found(_HOSTS, text)) if _private(h))
        self._hosts = {host: f"<host-{number}>" for number, host in enumerate(private, start=1)}
        self._names = {name.lower(): USER for name in (*users, *_found(_HOMES + _USERS, text))}
        for host, placeholder in self._hosts.items():
            self._names[host] = placeholder
            if not _is_address(host):
                self._names.setdefault(host.partition(".")[0], placeholder)
        telling = [name for name in self._names if name not in _GENERIC and not name.isdigit()]
        words = [name for name in telling if name not in _EVERYDAY and len(name) >= _SHORTEST_NAME]
        self._word_pattern = _any_of(words, before=r"(?<![^\W_])(?<!<)", after=r"(?![^\W_])")
        self._folder_pattern = _any_of(telling, before=r"(?<=[\\/])", after=r"(?=[\\/])")

    def scrub(self, text: str) -> str:
        text = self._home_pattern.sub("~", self._without_secrets(text))
        for pattern in _HOMES:
            text = pattern.sub("~", text)
        for pattern in _HOSTS:
            text = pattern.sub(lambda m: _swap(m, self._hosts.get(m["name"].lower())), text)
        for pattern in _USERS:
            text = pattern.sub(lambda match: _swap(match, USER), text)
        for pattern in (self._word_pattern, self._folder_pattern):
            text = pattern.sub(lambda match: self._names.get(match[0].lower(), USER), text)
        return text

    def _without_secrets(self, text: str) -> str:
        for pattern in _SECRETS:
            text = pattern.sub(lambda match: _swap(match, SECRET), text)
        for pattern in _IDENTIFIERS:
            text = pattern.sub(lambda match: _swap(match, IDENTIFIER), text)
        return self._verbatim_pattern.sub(lambda m: self._verbatim.get(m[0], IDENTIFIER), text)


def _found(patterns: Iterable[re.Pattern[str]], text: str) -> list[str]:
    return [match["name"] for pattern in patterns for match in pattern.finditer(text)]


def _swap(match: re.Match[str], placeholder: str | None) -> str:
    """The match, with the placeholder in place of its name."""
    start, end = (position - match.start() for position in match.span("name"))
    return match[0][:start] + (placeholder or match["name"]) + match[0][end:]


def _any_of(literals: Iterable[str], before: str = "", after: str = "") -> re.Pattern[str]:
    longest_first = sorted(filter(None, literals), key=len, reverse=True)
    choices = "|".join(map(re.escape, longest_first)) or "(?!)"
    return re.compile(f"{before}(?:{choices}){after}", re.IGNORECASE)


def _is_address(host: str) -> bool:
    return host.startswith("[") or host.replace(".", "").isdigit()


def _private(host: str) -> bool:
    if not _is_address(host):
        return not any(f".{host.lower()}".endswith(f".{public}") for public in _PUBLIC_HOSTS)
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)
