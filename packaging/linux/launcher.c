/* Starts the bundled Python. A program, because file managers open a script in an editor.
 *
 * It sets no variable such as LD_LIBRARY_PATH, which the programs that Loadscope watches would
 * inherit. The build defines MODULE, the Python module to run.
 */

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PYTHON "/runtime/bin/loadscope"

int main(int argc, char **argv) {
    char python[PATH_MAX + sizeof PYTHON] = {0};
    if (readlink("/proc/self/exe", python, PATH_MAX) <= 0) {
        perror("Loadscope cannot find its own folder through /proc/self/exe");
        return 1;
    }
    strcpy(strrchr(python, '/'), PYTHON);
    char *words[argc + 4];
    words[0] = python;
    words[1] = "-m";
    words[2] = MODULE;
    words[3] = NULL;
    for (int index = 1; index <= argc; index++) words[index + 2] = argv[index];
    execv(python, words);
    fprintf(stderr, "Loadscope cannot start %s (%s). Unpack the whole archive, and keep this "
                    "program beside its runtime folder.\n", python, strerror(errno));
    return 1;
}
