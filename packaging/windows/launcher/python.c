#include "python.h"

#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

#define CRT_CONSOLE_APP 1

typedef int (*PythonMain)(int, wchar_t **);
typedef void (*SetAppType)(int);

BOOL is_module_command(int argc, wchar_t **argv) {
    return argc > 3 && wcscmp(argv[1], L"-P") == 0 && wcscmp(argv[2], L"-m") == 0;
}

/* Loaded by hand, so that the DLLs stay out of the folder that a user may put on PATH. */
static PythonMain load_python(void) {
    static wchar_t path[MAX_TEXT + 64];
    DWORD length = GetModuleFileNameW(NULL, path, MAX_TEXT);
    if (length == 0 || length == MAX_TEXT) return NULL;
    wcscpy(wcsrchr(path, L'\\'), L"\\runtime");
    if (!AddDllDirectory(path)) return NULL;
    wcscat(path, L"\\" PYTHON_DLL);
    HMODULE python = LoadLibraryExW(path, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    return python ? (PythonMain)(void *)GetProcAddress(python, "Py_Main") : NULL;
}

/* Python's C runtime is not the one that started us, so it must be told what python.exe tells it.
 * Otherwise dup2 leaves Windows' standard handles dangling, and a failed assertion opens a dialog. */
static void declare_console_program(void) {
    SetAppType set_app_type =
        (SetAppType)(void *)GetProcAddress(GetModuleHandleW(L"ucrtbase.dll"), "_set_app_type");
    if (set_app_type) set_app_type(CRT_CONSOLE_APP);
}

int run_python(wchar_t **options, int argc, wchar_t **argv) {
    PythonMain python_main = load_python();
    if (!python_main) {
        fprintf(stderr,
                "The runtime folder beside this program is missing or damaged (Windows error %lu). "
                "Extract the whole zip before you start Loadscope, or install it again.\n",
                GetLastError());
        return EXIT_FAILURE;
    }
    declare_console_program();
    int option_count = 0;
    while (options[option_count]) option_count++;
    wchar_t *words[argc + option_count + 2];
    int count = 0;
    words[count++] = argv[0];
    /* Python writes no bytecode into the installation, which the uninstaller would not know of. */
    words[count++] = L"-B";
    for (int index = 0; index < option_count; index++) words[count++] = options[index];
    for (int index = 1; index < argc; index++) words[count++] = argv[index];
    words[count] = NULL;
    return python_main(count, words);
}
