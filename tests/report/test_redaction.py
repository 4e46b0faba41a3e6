import getpass
import platform

import pytest

from loadscope._capture.codec import decode, encode
from loadscope._capture.records import Landed
from loadscope._capture.watching import LogLine, Program, WatchMode
from loadscope._report.redaction import redact
from loadscope._report.scrubber import Scrubber
from tests.support.runs import gpu, make_run

TOKEN = "hf_" + "aB3" * 11
UUID = "8f6a1c2e-3b4d-4e5f-a6b7-c8d9e0f1a2b3"


def scrubbed(*lines, **known):
    scrubber = Scrubber(lines, **known)
    return [scrubber.scrub(line) for line in lines]


def text_of(run):
    return b"".join(map(encode, run.records)).decode()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("from /home/zelda/m.gguf (version 3)", "from ~/m.gguf (version 3)"),
        ("cwd /home/zelda is gone", "cwd ~ is gone"),
        ("'/Users/zelda/m.gguf'", "'~/m.gguf'"),
        ("/root/.cache/m.gguf", "~/.cache/m.gguf"),
        (r"C:\Users\Zelda Q. O'Hara\m.gguf", r"~\m.gguf"),
        (r'"c:\\users\\Зельда\\m.gguf"', r'"~\\m.gguf"'),
        ("D:/Users/zelda/m.gguf and /mnt/c/Users/zelda/m.gguf", "~/m.gguf and ~/m.gguf"),
        (r"PS C:\Users\Zelda Hylia> dir", "PS ~> dir"),
        (r"C:\Users\zelda not found", "~ not found"),
        (r"C:\Users\zelda is not D:\models", r"~ is not D:\models"),
        ("/mnt/pool/home/zelda/m.gguf", "/mnt/pool/home/<user>/m.gguf"),
        ("/run/media/zelda/Stick/m.gguf", "/run/media/<user>/Stick/m.gguf"),
        ("zelda@hyrule:~$ llama-server", "<user>@<host-1>:~$ llama-server"),
        ("Dec 25 03:22:58 hyrule ollama[812]: up", "Dec 25 03:22:58 <host-1> ollama[812]: up"),
        (
            "2026-12-25T03:22:58+0000 hyrule kernel: x",
            "2026-12-25T03:22:58+0000 <host-1> kernel: x",
        ),
        (r"\\hyrule\share\m.gguf", r"\\<host-1>\share\m.gguf"),
        ("hyrule:/export on /mnt", "<host-1>:/export on /mnt"),
        ("on http://hyrule.lan:8080", "on http://<host-1>:8080"),
        ("OLLAMA_HOST:http://192.168.1.7:11434", "OLLAMA_HOST:http://<host-1>:11434"),
        ("--rpc hyrule:50052,termina:50052", "--rpc <host-1>:50052,<host-2>:50052"),
        ("RPC0[203.0.113.9:50052] model", "RPC0[<host-1>:50052] model"),
        ("on DESKTOP-4F7K2QX", "on <host-1>"),
        (f"using {TOKEN}.", "using <secret>."),
        (
            "HF_TOKEN=abc llama-server --api-key 'x y'",
            "HF_TOKEN=<secret> llama-server --api-key <secret>",
        ),
        ('{"api_key": "abc"}', '{"api_key": <secret>}'),
        ("Authorization: Bearer abcdefgh123", "Authorization: Bearer <secret>"),
        ("https://zelda:pw@hf.co/a?token=abc&b=1", "https://<secret>@hf.co/a?token=<secret>&b=1"),
        (f"id=GPU-{UUID} library=CUDA", "id=<id> library=CUDA"),
        ("Serial Number : 1654922006536", "Serial Number : <id>"),
        (f"deviceUUID = {UUID.replace('-', '')}", "deviceUUID = <id>"),
        ("key is: ssh-ed25519 AAAAC3NzaC1lZDI1", "key is: ssh-ed25519 <id>"),
        (r"C:\Users\Hylia, Zelda (work)\m.gguf by Zelda", r"~\m.gguf by <user>"),
        (r"C:\Users\zelda.CORP\m.gguf by zelda", r"~\m.gguf by <user>"),
        ("C%3A%5CUsers%5Czelda%5Cm.gguf", "C%3A%5CUsers%5C<user>%5Cm.gguf"),
        ("/media/zelda/My Passport/m.gguf", "/media/<user>/My Passport/m.gguf"),
        ("/home2/zelda/a /data/users/link/b", "/home2/<user>/a /data/users/<user>/b"),
        ("/scratch/zelda/a ~link/b", "/scratch/<user>/a ~<user>/b"),
        ("/profiles/per-user/zelda/bin", "/profiles/per-user/<user>/bin"),
        ("smb-share:server=hyrule,user=zelda/m", "smb-share:server=<host-1>,user=<user>/m"),
        ("/home/zelda/ZeldaTune-myZelda-zelda2.gguf", "~/<user>Tune-my<user>-<user>2.gguf"),
        ("from //hyrule/share/m.gguf", "from //<host-1>/share/m.gguf"),
        ("Fri 2026-12-25 03:22:58 CET hyrule a[8]:", "Fri 2026-12-25 03:22:58 CET <host-1> a[8]:"),
        ("[  12.345678] hyrule ollama[812]: up", "[  12.345678] <host-1> ollama[812]: up"),
        ("Linux hyrule 6.8.0-45-generic #45", "Linux <host-1> 6.8.0-45-generic #45"),
        ("listening, hostname: hyrule, port: 80", "listening, hostname: <host-1>, port: 80"),
        ("Failed to connect to hyrule:50052", "Failed to connect to <host-1>:50052"),
        ("lookup hyrule.example: no such host", "lookup <host-1>: no such host"),
        ("LLAMA_ARG_RPC=hyrule:50052", "LLAMA_ARG_RPC=<host-1>:50052"),
        ("waiting for hyrule.tail12.ts.net.", "waiting for <host-1>."),
        ("request: GET /health 203.0.113.9 200", "request: GET /health <host-1> 200"),
        ('| 203.0.113.9 | POST "/api/chat"', '| <host-1> | POST "/api/chat"'),
        ("from 2001:db8::4 and [fe80::1c2b]:80", "from <host-1> and [<host-2>]:80"),
        ("NO_PROXY:localhost,corp.example OLLAMA", "NO_PROXY:<secret> OLLAMA"),
        ("--api-key first,second -ngl 3", "--api-key <secret> -ngl 3"),
        ("LLAMA_API_KEY=first,second a", "LLAMA_API_KEY=<secret> a"),
        ("$env:LLAMA_API_KEY  =  'abc'", "$env:LLAMA_API_KEY  =  <secret>"),
        ("openai_api_key=abc DB_PASS=abc", "openai_api_key=<secret> DB_PASS=<secret>"),
        ('{"token": "abcdefgh12345"}', '{"token": "<secret>"}'),
        ("m?a=1&X-Amz-Security-Token=abc", "m?a=1&X-Amz-Security-Token=<secret>"),
        (f"as eyJ{'a' * 9}.{'b' * 9}.{'c' * 9}", "as <secret>"),
    ],
)
def test_private_details_are_recognised_by_their_surroundings(line, expected):
    assert scrubbed(line) == [expected]
    assert scrubbed(expected) == [expected]


@pytest.mark.parametrize(
    "line",
    [
        "print_info: BOS token = 1 '<s>'",
        "print_info: max token length = 48",
        "n_tokens=512 tokenizer.ggml.bos_token_id u32 = 1 token_embd.weight",
        "listening on http://127.0.0.1:8080 and --host 0.0.0.0",
        "https://huggingface.co/ggml-org/models and https://github.com/ggml-org/llama.cpp",
        "driver 32.0.101.6314, Windows 10.0.22631.1, kernel 5.15.153.1-microsoft, Mesa 24.2.8.1",
        "0.00.456.315 I load_tensors: Vulkan0 (0000:01:00.0) - 24000 MiB free",
        "OLLAMA_MODELS:/srv/models OLLAMA_ORIGINS:[http://localhost app://* tauri://*] hf://a/b",
        "memcpy@GLIBC_2.14 in /home/qwen3-8b.gguf",
        "10.01.100.200 I vk::Queue::submit: ErrorDeviceLost",
        "Intel(R) Xeon(R) CPU @ 2.20GHz, image@sha256:ab12, CUDA0@1",
        r"D:/models/m.gguf, D:\\models\\m.gguf, /rooted/m.gguf and /usr/share/ollama/.ollama",
        "qwen3-8b@q4_k_m and nomic-embed@F16",
        "2026:12:25 at 23:59:59, /usr/.local/share, settings.local.json, ~/m.gguf, ~5/s // a/b",
        "Linux Mint 22.1, kernel 6.8.0, HTTPS_PROXY: NO_PROXY: HF_TOKEN: http_proxy: no_proxy:",
        r'-ot "blk\\.1\\.ffn=CPU" -ts 3,1 password=None',
    ],
)
def test_ordinary_text_is_left_alone(line):
    assert scrubbed(line, users=["ollama"], hosts=["server"]) == [line]


def test_a_name_seen_once_is_removed_everywhere_but_not_from_inside_words():
    lines = scrubbed(
        "/home/ann/m.gguf", "Ann's copy, /data/ann_models, cannot", "ann@hyrule", "Hyrule"
    )
    assert lines[1:] == [
        "<user>'s copy, /data/<user>_models, cannot",
        "<user>@<host-1>",
        "<host-1>",
    ]


def test_a_user_named_like_an_everyday_word_leaves_sentences_whole():
    lines = scrubbed("/home/max/m.gguf", "/data/max/m.gguf: max token length, n_max")
    assert lines == ["~/m.gguf", "/data/<user>/m.gguf: max token length, n_max"]


def test_a_container_named_after_the_program_leaves_the_programs_name_alone():
    lines = scrubbed("root@llama-server:/home/llama.cpp# llama-server, from llama.cpp")
    assert lines == ["<user>@<host-1>:~ llama-server, from llama.cpp"]


def test_a_machine_named_after_its_parts_leaves_the_hardware_readable():
    lines = scrubbed("zelda@ryzen:~$", "AMD Ryzen 9 7950X")
    assert lines == ["<user>@<host-1>:~$", "AMD Ryzen 9 7950X"]


def test_this_machines_own_names_are_removed_wherever_they_stand(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "zelda")
    monkeypatch.setattr(platform, "node", lambda: "hyrule.example.org")
    monkeypatch.setenv("HF_TOKEN", "plain-looking-value")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, "/srv/people/z1")
    run = make_run(LogLine(1.0, "zelda on HYRULE: plain-looking-value in /srv/people/z1/m"))
    assert redact(run).latest(LogLine).text == "<user> on <host-1>: <secret> in ~/m"


def test_every_part_of_a_run_is_redacted_and_it_still_reads():
    command = ("/home/zelda/llama-server", "--hf-token", "two words", "--rpc", "hyrule:50052")
    run = make_run(
        Program(WatchMode.LAUNCH, "llama-server", "9222", command, {"LLAMA_API_KEY": "k3y"}),
        LogLine(1.0, f"card {UUID.replace('-', '').upper()}"),
        path=r"C:\Users\link\m.gguf",
        gpus=[gpu(uuid=UUID.replace("-", ""), luid="a1b2c3d400000000")],
        variables={"GGML_VK_CACHE": "/home/zelda/cache"},
    )
    text = text_of(redact(run))
    for private in ("zelda", "two words", "hyrule", "k3y", "\\link", "8f6a1c2e", "a1b2c3d4"):
        assert private not in text.lower()
    assert [decode(line.encode()) for line in text.splitlines()] == redact(run).records


def test_a_run_with_nothing_private_is_unchanged():
    run = make_run()
    assert redact(run).records == run.records


def test_two_remote_devices_stay_two_and_keep_their_progress():
    names = ["RPC0[hyrule:50052]", "RPC0[termina:50052]"]
    run = redact(make_run(Landed(names[1], (1.0,), (5,)), buffers=dict.fromkeys(names, 5)))
    first, second = (buffer.name for buffer in run.layout.buffers)
    assert first != second == run.latest(Landed).buffer
