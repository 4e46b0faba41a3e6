"""Where private details stand in text. In each pattern, the group `name` is the detail."""

import re

_SLASH = r"(?:\\{1,4}|/)"
_WORD = r"[^\s\\/:;,'\"`<>|*?()\[\]{}=]{1,64}"
_FOLDER = rf"{_WORD}(?:'{_WORD})?"
# A name may hold spaces, but only a slash after it, or its capitals, show where it ends.
_SPACED = (
    rf"{_FOLDER}(?:(?: {_FOLDER}){{1,3}}(?=\\|/[^\s/])|(?: (?![a-z]){_FOLDER}){{1,3}}(?=['\">)]|$))"
)
_NO_FILE = r"(?!\.|[^\s\\/]{1,200}\.gguf)"
_HOST = r"[A-Za-z0-9](?:[\w.-]{0,251}[A-Za-z0-9])?"
_IPV4 = r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)"
_NO_VERSION = r"(?!sha256|plt\b|GLIBC|CXXABI|main\b|latest\b)"
_VALUE = r"""(?:"[^"\n]+"|'[^'\n]+'|[^\s"',;&)\]}]+)"""
_SECRET_NAME = (
    r"\b[A-Z0-9_]{0,40}(?:TOKEN|SECRET|PASSWORD|PASSWD|_KEY|APIKEY)\b"
    r"|(?i:\b(?:(?:hf|access|auth|api)[_-]?token|api[_-]?keys?|(?:admin)?password|secret)\b)"
)
SECRET_FLAG = re.compile(r"--(?:hf-token|api-key|token|(?:admin)?password|hordekey)|-hft")
SECRET_VARIABLE = re.compile(_SECRET_NAME)

HOMES = [
    re.compile(pattern)
    for pattern in (
        rf"(?i:(?:\b[a-z]:|/mnt/[a-z]|/cygdrive/[a-z]|(?<![\w.])/[a-z]){_SLASH}"
        rf"(?:Users|Documents and Settings)){_SLASH}(?P<name>{_SPACED}|{_FOLDER})",
        rf"(?<![\w.~>])(?:/var|/usr|/export)?/(?:home|Users)/{_NO_FILE}(?P<name>{_FOLDER})",
        r"(?<![\w.~>])/(?P<name>root)(?![\w.-])",
    )
]
USERS = [
    re.compile(pattern)
    for pattern in (
        rf"[\\/](?:home|Users){_SLASH}{_NO_FILE}(?P<name>{_FOLDER})",
        rf"/media/(?P<name>{_WORD})(?=/{_WORD}/)",
        rf"\b(?:USER|USERNAME|LOGNAME|SUDO_USER)[=:] ?(?P<name>{_WORD})",
        rf"(?<![\w.+-])(?P<name>[\w.+-]{{1,64}})@{_NO_VERSION}(?=[A-Za-z<]|{_IPV4})",
    )
]
HOSTS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # journald and syslog
        rf"^(?:\S+ +\d+ |\S+T)\d\d:\d\d:\d\d\S* (?P<name>{_HOST}) (?:[\w.@-]+\[\d+\]|kernel):",
        rf"(?<![\w\\:.>~])\\{{2,4}}(?:\?\\UNC\\)?(?P<name>{_HOST})(?=\\)",
        rf"(?<=[\w>])@{_NO_VERSION}(?=[A-Za-z]|{_IPV4})(?P<name>{_HOST})",
        rf"\b(?:https?|wss?|tcp|smb|nfs|ssh|s?ftp|socks5h?)://(?P<name>{_HOST}|\[[0-9a-fA-F:]+\])(?![\w.-]*(?::[^\s/@]*)?@)",
        rf"(?:\bRPC\d*(?:\[| \()|--(?:rpc|host)[ =]|\b[A-Z_]*(?:HOST|HOSTNAME|COMPUTERNAME)=)"
        rf"(?P<name>{_HOST})(?![\w.-]*://)",
        rf"(?<![\w.:-])(?=[A-Za-z])(?P<name>{_HOST}):\d{{4,5}}(?=,{_HOST}:\d)",
        rf"(?<=\d{{4}},)(?P<name>{_HOST}):\d{{4,5}}\b",
        rf"(?<![\w./-])(?P<name>{_HOST}):/[^\s/]\S{{0,200}} (?:on /|/\S+ nfs)",  # an NFS mount
        r"\b(?P<name>(?:DESKTOP|LAPTOP|WIN)-[A-Z0-9]{7,11})\b",
        rf"(?P<name>{_IPV4})(?=:\d)",
        rf"(?=10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|100\.)(?P<name>{_IPV4})",
    )
]
SECRETS = [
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
IDENTIFIERS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<name>(?:GPU-|MIG-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})",
        r"\b(?P<name>GPU-[0-9a-f]{8,32})\b",
        r"\b(?:serial(?:[ _]?(?:number|no))?|[ul]uid|unique[ _]id)\"? *[=:] *\"?"
        r"(?P<name>(?=[\w-]*\d)[\w-]{6,})",
    )
]
