/* loadscope.exe: the command line, and the interpreter of Loadscope's child processes. */

#include "python.h"

int wmain(int argc, wchar_t **argv) {
    if (is_module_command(argc, argv)) return run_python((wchar_t *[]){NULL}, argc, argv);
    return run_python((wchar_t *[]){L"-m", L"loadscope", NULL}, argc, argv);
}
