"""Where private details stand in text. In each pattern, the group `name` is the detail."""

import re

_SLASH = r"(?:\\{1,4}|/)"
_WORD = r"[^\s\\/:;,'\"`<>|*?()\[\]{}=]{1,64}"
_FOLDER = rf"{_WORD}(?:'{_WORD})?"
_WINDOWS_WORD = r"[^\s\\/:;\"<>|*?]{1,64}"
# A name may hold spaces, but only a slash after it, or its capitals, show where it ends.
_SPACED = (
    rf"{_WINDOWS_WORD}(?: {_WINDOWS_WORD}){{0,3}}(?=\\|/[^\s/])"
    rf"|{_FOLDER}(?: (?![a-z]){_FOLDER}){{1,3}}(?=['\">)]|$)"
)
_NO_FILE = r"(?!\.|[^\s\\/]{1,200}\.gguf)"
_HOST = r"[A-Za-z0-9](?:[\w.-]{0,251}[A-Za-z0-9])?"
_IPV4 = r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)"
_IPV6 = r"(?<![\w:.])(?i:[23f][0-9a-f]{3}(?::[0-9a-f]{0,4}){2,7})(?![\w:])"
# What follows an "@" without being a host. LM Studio writes a quantisation there.
_NO_VERSION = r"(?!sha256|plt\b|GLIBC|CXXABI|main\b|latest\b|(?i:[it]?q\d_|b?f16\b|f32\b|mxfp4))"
_BARE_VALUE = r"""[^\s"',;&)\]}]+"""
_VALUE = rf"""(?:"[^"\n]+"|'[^'\n]+'|{_BARE_VALUE})"""
_HOST_VARIABLE = r"[A-Z_]{0,40}(?:HOST|HOSTNAME|COMPUTERNAME|USERDOMAIN|_RPC)"
HOME_NETWORKS = (".local", ".lan", ".home", ".internal", ".localdomain", ".home.arpa", ".ts.net")
_SECRET_NAME = (
    r"\b[A-Z0-9_]{0,40}(?:TOKEN|SECRET|PASSWORD|PASSWD|_PASS|_PAT|_KEY|_KEY_ID|APIKEY)\b"
    r"|(?i:\b(?:\w{1,40}_)?(?:(?:hf|hub|access|auth|api)[_-]?token|api[_-]?keys?"
    r"|(?:admin)?password|secret)\b)"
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
        rf"[\\/](?:homes?\d*|[Uu]sers|per-user){_SLASH}{_NO_FILE}(?P<name>{_FOLDER})",
        r"(?i:%(?:5C|2F)(?:home|Users)%(?:5C|2F))(?P<name>[\w.-]{1,64})",
        rf"/media/(?P<name>{_WORD})(?=/[^/\n]{{1,64}}/)",
        r"(?:/scratch/|(?<![^\s=:'\"])~)(?P<name>[a-z][\w.-]{1,63})(?=/)",
        rf"\b(?:(?:USER|USERNAME|LOGNAME|SUDO_USER)[=:] ?|user(?:name)?=)(?P<name>{_WORD})",
        rf"(?<![\w.+-])(?P<name>[\w.+-]{{1,64}})@{_NO_VERSION}(?=[A-Za-z<]|{_IPV4})",
    )
]
HOSTS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        # journald and syslog
        rf"^.{{0,24}}?(?:\d\d:\d\d:\d\d\S{{0,16}}(?: [A-Z]{{3,5}})?|\d\.\d{{6}}\]) "
        rf"(?P<name>{_HOST}) (?:[\w.@-]+\[\d+\]|kernel):",
        rf"\bLinux (?P<name>{_HOST}) \d+\.\d+\S* #\d",  # uname -a
        rf"(?<![^\s='\"])//(?P<name>{_HOST})(?=/[^\s/])",  # an SMB mount
        rf"(?:\b[Hh]ostname: |[:,](?:server|host)=|\bLOGONSERVER=\\\\)(?P<name>{_HOST})",
        rf"\b(?:[Cc]onnect(?:ing|ed)? to|dial tcp) (?P<name>{_HOST}):\d",
        rf"\blookup (?P<name>{_HOST})(?: on \S+)?: no such host",
        rf"(?<![\w./\\-])(?P<name>{_HOST}(?:{'|'.join(map(re.escape, HOME_NETWORKS))}))(?!\.?\w)",
        rf"(?<![\w\\:.>~])\\{{2,4}}(?:\?\\UNC\\)?(?P<name>{_HOST})(?=\\)",
        rf"(?<=[\w>])@{_NO_VERSION}(?=[A-Za-z]|{_IPV4})(?P<name>{_HOST})",
        rf"\b(?:https?|wss?|tcp|smb|nfs|ssh|s?ftp|socks5h?)://(?P<name>{_HOST}|\[[0-9a-fA-F:]+\])(?![\w.-]*(?::[^\s/@]*)?@)",
        rf"(?:\bRPC\d*(?:\[| \()|--(?:rpc|host)[ =]|\b{_HOST_VARIABLE}=)"
        rf"(?P<name>{_HOST})(?![\w.-]*://)",
        rf"(?<![\w.:-])(?=[A-Za-z])(?P<name>{_HOST}):\d{{4,5}}(?=,{_HOST}:\d)",
        rf"(?<=\d{{4}},)(?P<name>{_HOST}):\d{{4,5}}\b",
        rf"(?<![\w./-])(?P<name>{_HOST}):/[^\s/]\S{{0,200}} (?:on /|/\S+ nfs)",  # an NFS mount
        r"\b(?P<name>(?:DESKTOP|LAPTOP|WIN)-[A-Z0-9]{7,11})\b",
        rf"(?P<name>{_IPV4})(?=:\d| \d{{3}}\b| +\| +[A-Z]{{3,7}} )",  # a port, or a logged request
        rf"(?P<name>{_IPV6})",
        rf"(?=10\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|100\.)(?P<name>{_IPV4})",
    )
]
SECRETS = [
    re.compile(pattern)
    for pattern in (
        rf"(?<![\w-])(?:{SECRET_FLAG.pattern})(?:=| +)(?P<name>{_VALUE}(?:,{_BARE_VALUE})*)",
        rf"(?:{_SECRET_NAME})[\"']?(?: {{1,8}}= {{1,8}}| ?[=:] ?)(?!None\b|null\b| )(?![A-Za-z_]+:)"
        rf"(?P<name>{_VALUE}(?:,[\w-]+(?![\w-]*[=:]))*)",
        r"(?i:\bBearer|Authorization\"?: \"?(?:Basic|Token)) +(?P<name>[\w.~+/=-]{8,})",
        r"\"token\": ?\"(?P<name>(?=[\w.-]*\d)[\w.-]{12,})\"",
        r"(?i:[?&](?:key|sig|[\w-]*(?:token|signature|credential)))=(?P<name>[^\s&\"']+)",
        r"(?i:\bno_proxy)[=:](?P<name>(?=\S{0,200}[a-z]\.[a-z])[\w.,*/-]+)",  # internal domains
        r"://(?P<name>[^\s/@]{1,256})(?=@)",
        r"(?<![A-Za-z0-9])(?P<name>(?:hf_|gh[pousr]_)[A-Za-z0-9]{16,}"
        r"|(?:sk-|github_pat_|glpat-)[\w-]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,512}\.[\w.-]{16,})",
    )
]
IDENTIFIERS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<name>(?:GPU-|MIG-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})",
        r"\b(?P<name>GPU-[0-9a-f]{8,32})\b",
        r"\bssh-(?:ed25519|rsa) (?P<name>AAAA[\w+/=]+)",  # Ollama logs its key when first started
        r"\b(?:serial(?:[ _]?(?:number|no))?|(?:device_?)?[ul]uid|unique[ _]id)\"? *[=:] *\"?"
        r"(?P<name>(?=[\w-]*\d)[\w-]{6,})",
    )
]
