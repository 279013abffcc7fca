/* Makes the calls that arrive on stdin, and answers each on stdout. calls.rs has the other end.
 * Every tensor and the arena touch a page that faults. */

#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "objects.h"

typedef fuselift_object_tensor tensor;

static const struct {
    int (*query)(const tensor *, tensor *, size_t *);
    int (*run)(const tensor *, tensor *, void *, size_t);
    const char *(*message)(int);
} functions[] = {FUNCTIONS};

enum { PAGE = 1 << 16, MOST_ARENA_BYTES = 1 << 28 };

typedef struct {
    char *mapping, *start;
    size_t mapped, bytes;
    int64_t strides[16], element_bytes;
} memory;

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "the driver expected %s\n", what);
        exit(1);
    }
}

static int64_t get(void) {
    int64_t word;
    require(fread(&word, 8, 1, stdin) == 1, "a word");
    return word;
}

static void put(int64_t word) { fwrite(&word, 8, 1, stdout); }

static void put_bytes(const void *bytes, size_t count) {
    put((int64_t)count);
    if (count > 0) fwrite(bytes, 1, count, stdout);
}

static void place(memory *own, size_t bytes, int at_end, size_t gap) {
    size_t inside = (bytes + gap + PAGE) / PAGE * PAGE;
    own->mapped = inside + 2 * PAGE;
    own->mapping = mmap(NULL, own->mapped, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    require(own->mapping != MAP_FAILED && !mprotect(own->mapping + PAGE, inside, PROT_READ | PROT_WRITE), "memory");
    own->start = own->mapping + PAGE + (at_end ? inside - bytes - gap : gap);
    own->bytes = bytes;
}

static void get_tensor(tensor *described, memory *own, int at_end) {
    described->dtype = get();
    own->element_bytes = get();
    described->rank = get();
    for (int axis = 0; axis < described->rank; axis++) {
        described->shape[axis] = get();
        own->strides[axis] = get();
    }
    described->strides = own->strides;
    int64_t first = get(), gap = get(), bytes = get();
    place(own, (size_t)bytes, at_end, (size_t)gap);
    require(fread(own->start, 1, own->bytes, stdin) == own->bytes, "a tensor");
    described->data = own->start + first;
}

/* Negative if the shape is not known yet. */
static int64_t dense_bytes(const tensor *described, const memory *own) {
    int64_t bytes = own->element_bytes;
    for (int axis = 0; axis < described->rank; axis++) {
        if (described->shape[axis] < 0) return -1;
        bytes *= described->shape[axis];
    }
    return bytes;
}

static void call(int64_t number) {
    int64_t at_end = get(), is_foreseen = get(), should_fail = get(), input_count = get(), output_count = get();
    size_t count = (size_t)(input_count + output_count), arena_bytes = 0;
    tensor *inputs = calloc(2 * count + 1, sizeof *inputs), *outputs = inputs + input_count, *asked = inputs + count;
    memory *own = calloc(count + 1, sizeof *own), *arena = own + count;
    for (size_t k = 0; k < count; k++) get_tensor(inputs + k, own + k, (int)at_end);

    for (int64_t k = 0; k < output_count; k++) asked[k].strides = should_fail ? NULL : outputs[k].strides;
    int status = functions[number].query(inputs, asked, &arena_bytes);
    for (int64_t k = 0; k < output_count && status == 0; k++) {
        memory *written = own + input_count + k;
        int64_t bytes = dense_bytes(asked + k, written);
        if (should_fail || bytes < 0) {
            munmap(written->mapping, written->mapped);
            place(written, bytes < 0 ? 0 : (size_t)bytes, 1, 0);
            asked[k].data = written->start;
        } else {
            asked[k].data = outputs[k].data;
        }
    }
    while (status == 0) {
        place(arena, arena_bytes, (int)at_end, !at_end);
        memset(arena->start, 0xff, arena_bytes);
        status = functions[number].run(inputs, asked, arena_bytes ? arena->start : NULL, arena_bytes);
        if (status != FUSELIFT_OBJECT_ARENA_TOO_SMALL || is_foreseen || arena_bytes > MOST_ARENA_BYTES) break;
        munmap(arena->mapping, arena->mapped);
        arena_bytes += arena_bytes / 2 + 64;
        status = 0;
    }

    const char *message = functions[number].message(status);
    put_bytes(message, status ? strlen(message) : 0);
    for (int64_t k = 0; k < output_count && status == 0; k++) {
        const memory *written = own + input_count + k;
        int is_late = asked[k].data != outputs[k].data && !should_fail;
        put(asked[k].dtype);
        put_bytes(asked[k].shape, 8 * (size_t)asked[k].rank);
        put(is_late);
        if (is_late) {
            put_bytes(asked[k].data, (size_t)dense_bytes(asked + k, written));
        } else {
            put_bytes(written->start, written->bytes);
        }
    }
    fflush(stdout);
    for (size_t k = 0; k <= count; k++) {
        if (own[k].mapping) munmap(own[k].mapping, own[k].mapped);
    }
    free(own);
    free(inputs);
}

int main(void) {
    for (int64_t number; (number = get()) >= 0;) call(number);
    return 0;
}
