"""Finds names and secrets in text by their surroundings, then removes them wherever they stand."""

import ipaddress
import re
from collections.abc import Iterable

from loadscope._report.patterns import HOME_NETWORKS, HOMES, HOSTS, IDENTIFIERS, SECRETS, USERS

USER = "<user>"
SECRET = "<secret>"
IDENTIFIER = "<id>"

# Accounts and machines that identify nobody, and whose names mean something else in a log.
_GENERIC_WORDS = (
    "admin administrator ai amd app arch archlinux build cache computer cpp cpu cuda data debian "
    "default desktop dev docker fedora gemma ggml gguf gpu guest home host intel koboldcpp "
    "laptop linux llama llm local localhost main mistral model models nixos nvidia ollama owner pc "
    "public qwen root rpc runner server shared system test tmp ubuntu user users vm vulkan windows "
    "work "
    # Machines are often named after their parts, which a report must still list.
    "arc bazzite cachyos epyc geforce gentoo halo manjaro mint os pop radeon rtx ryzen strix tesla "
    "threadripper xeon"
)
# Real names that are everyday words too: removed as a folder's name, but not from a sentence.
_EVERYDAY_WORDS = (
    "art base bill block buffer chip context core dawn device disk drive driver error fast file "
    "free grant head hope info jan layer light load long low mark master max may memory min net "
    "new node page pat phase ram ray read rich rob run size small speed swap tensor time token "
    "total will"
)
_GENERIC, _EVERYDAY = set(_GENERIC_WORDS.split()), set(_EVERYDAY_WORDS.split())
_PUBLIC_HOST = re.compile(
    r"(?:.*\.)?(?:localhost|huggingface\.co|hf\.co|github\.com|ollama\.(?:com|ai)|apache\.org"
    r"|arxiv\.org|creativecommons\.org|opensource\.org)"
)
# A word also ends where the case changes or a number begins, as in "AnnTune" and "ann2024".
_WORD_START = r"(?-i:(?<![^\W_])(?<!<)|(?<=[a-z])(?=[A-Z]))"
_WORD_END = r"(?-i:(?![^\W_])|(?<=[a-z])(?=[A-Z\d]))"
_SHORTEST_NAME = 3
_SHORTEST_SECRET = 8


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
        text, hosts = "\n".join(texts), [host.lower() for host in hosts]
        found_secrets = [each.strip("'\"") for each in (*secrets, *_found(SECRETS, text))]
        self._verbatim = {
            **{each: SECRET for each in found_secrets if len(each) >= _SHORTEST_SECRET},
            **dict.fromkeys((*identifiers, *_found(IDENTIFIERS, text)), IDENTIFIER),
        }
        self._verbatim_pattern = _any_of(self._verbatim)
        self._home_pattern = _any_of(homes, before=r"(?<![\w.~>])", after=r"(?![\w.-])")
        text = self._without_secrets(text)
        # Numbered, so that two remote devices stay two.
        private = dict.fromkeys(h.lower() for h in (*hosts, *_found(HOSTS, text)) if _private(h))
        self._hosts = {host: f"<host-{number}>" for number, host in enumerate(private, start=1)}
        people = [*users, *_found(HOMES + USERS, text)]
        self._names = {part.lower(): USER for name in people for part in _parts(name)} | self._hosts
        for host, placeholder in self._hosts.items():
            if host in hosts or host.endswith(HOME_NETWORKS):
                self._names.setdefault(host.partition(".")[0], placeholder)
        telling = [name for name in self._names if _is_telling(name)]
        words = [name for name in telling if name not in _EVERYDAY and len(name) >= _SHORTEST_NAME]
        self._word_pattern = _any_of(words, before=_WORD_START, after=_WORD_END)
        self._folder_pattern = _any_of(telling, before=r"(?<=[\\/])", after=r"(?=[\\/])")

    def scrub(self, text: str) -> str:
        text = self._home_pattern.sub("~", self._without_secrets(text))
        for pattern in HOMES:
            text = pattern.sub("~", text)
        for pattern in HOSTS:
            text = pattern.sub(lambda m: _swap(m, self._hosts.get(m["name"].lower())), text)
        for pattern in USERS:
            text = pattern.sub(lambda match: _swap(match, USER), text)
        for pattern in (self._word_pattern, self._folder_pattern):
            text = pattern.sub(lambda match: self._names.get(match[0].lower(), USER), text)
        return text

    def _without_secrets(self, text: str) -> str:
        for pattern in SECRETS:
            text = pattern.sub(lambda match: _swap(match, SECRET), text)
        for pattern in IDENTIFIERS:
            text = pattern.sub(lambda match: _swap(match, IDENTIFIER), text)
        return self._verbatim_pattern.sub(lambda m: self._verbatim.get(m[0], IDENTIFIER), text)


def _found(patterns: Iterable[re.Pattern[str]], text: str) -> list[str]:
    return [match["name"] for pattern in patterns for match in pattern.finditer(text)]


def _parts(name: str) -> list[str]:
    """A person's name, and each piece of it that may stand alone: "Lee, Ann", "ann.CORP"."""
    capitalised = [word for word in re.findall(r"[\w']+", name) if word[0].isupper()]
    return [name, *capitalised, *re.split("[.@]", name)[:1]]


def _swap(match: re.Match[str], placeholder: str | None) -> str:
    """The match, with the placeholder in place of its name."""
    start, end = (position - match.start() for position in match.span("name"))
    return match[0][:start] + (placeholder or match["name"]) + match[0][end:]


def _any_of(literals: Iterable[str], before: str = "", after: str = "") -> re.Pattern[str]:
    longest_first = sorted(filter(None, literals), key=len, reverse=True)
    choices = "|".join(map(re.escape, longest_first)) or "(?!)"
    return re.compile(f"{before}(?:{choices}){after}", re.IGNORECASE)


def _is_telling(name: str) -> bool:
    """Not "llama-server", which is a container's name as often as a program's."""
    return not name.isdigit() and not _GENERIC.issuperset(re.split(r"[._-]", name))


def _is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdigit()


def _private(host: str) -> bool:
    if not _is_address(host):
        return not _PUBLIC_HOST.fullmatch(host.lower())
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)
