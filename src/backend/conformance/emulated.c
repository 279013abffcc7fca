/* Runs one kernel from stdin on the memory that comes with it, and prints the memory and the status. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { GUARD = 1 << 16 };

/* Between pages that fault, if it is a number of pages long. */
static char *piece(size_t *bytes) {
    if (fread(bytes, 8, 1, stdin) != 1) abort();
    char *start = (char *)mmap(NULL, *bytes + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0) + GUARD;
    if (mprotect(start, *bytes, PROT_READ | PROT_WRITE) || fread(start, 1, *bytes, stdin) != *bytes) abort();
    return start;
}

int main(void) {
    size_t code_bytes, bytes, unused;
    char *code = piece(&code_bytes), *memory = piece(&bytes);
    int64_t *arguments = (int64_t *)piece(&unused), *tasks = (int64_t *)piece(&unused);
    if (mprotect(code, code_bytes, PROT_READ | PROT_EXEC)) abort();
    arguments[0] = (int64_t)memory;
    arguments[1] = (int64_t)(memory + bytes);
    int64_t status = ((int64_t (*)(int64_t *, char *, int64_t, int64_t))code)(arguments, memory, tasks[0], tasks[1]);
    fwrite(memory, 1, bytes, stdout);
    fwrite(&status, 8, 1, stdout);
    return 0;
}
