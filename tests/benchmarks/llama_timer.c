/* Loads a model through llama.cpp's public API and prints its time and peak RSS as JSON.
   usage: llama_timer MODEL mmap|none|dio */
#include <llama.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static double clock_s(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* getrusage would count the peak of the process that started this one. */
static long peak_rss_bytes(void) {
    char line[256];
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &kib);
    fclose(status);
    return kib * 1024;
}

int main(int count, char **words) {
    if (count != 3) return 2;
    struct llama_model_params options = llama_model_default_params();
    options.use_mmap = strcmp(words[2], "mmap") == 0;
    options.use_direct_io = strcmp(words[2], "dio") == 0;

    /* Counting devices creates the Vulkan instance, which Loadscope's span leaves out too. */
    llama_backend_init();
    ggml_backend_dev_count();

    double start_s = clock_s();
    if (!llama_model_load_from_file(words[1], options)) return 1;
    double end_s = clock_s();
    printf("{\"seconds\": %f, \"peak_rss_bytes\": %ld}\n", end_s - start_s, peak_rss_bytes());
    return 0;
}
