/* What a C program sees of two objects: mod.rs has their functions. */

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "first.h"
#include "second.h"

typedef fuselift_object_tensor tensor;

static tensor matrix(float *data, int64_t rows, int64_t columns) {
    return (tensor){.data = data, .dtype = FUSELIFT_OBJECT_F32, .rank = 2, .shape = {rows, columns}};
}

static int says(int status, const char *words) { return status != 0 && strstr(first_message(status), words); }

static void *center_many_times(void *unused) {
    float x[] = {1, 2, 3, 7, 8, 15}, y[6];
    tensor input = matrix(x, 2, 3), output = {0};
    size_t bytes = 0;
    assert(first_center_query(&input, &output, &bytes) == 0 && bytes > 0);
    assert(output.dtype == FUSELIFT_OBJECT_F32 && output.rank == 2 && output.shape[0] == 2 && output.shape[1] == 3);
    char *arena = malloc(bytes + 64);
    output.data = y;
    for (int shift = 0; shift < 64; shift++) {
        assert(first_center_run(&input, &output, arena + shift, bytes) == 0);
        assert(memcmp(y, (float[]){1, 1, -2, -1, -1, 2}, sizeof y) == 0);
    }
    assert(first_center_run(&input, &output, arena, 63) == FUSELIFT_OBJECT_ARENA_TOO_SMALL);
    assert(first_center_run(&input, &output, NULL, bytes) == FUSELIFT_OBJECT_ARENA_TOO_SMALL);
    free(arena);
    return unused;
}

static void wrong_tensors_are_refused(void) {
    float x[12] = {0}, y[] = {9, 9, 9, 9, 9, 9};
    const tensor input = matrix(x, 2, 3), output = matrix(y, 2, 3);
    tensor in, out;
#define AFTER(change) (in = input, out = output, change, first_scale_run(&in, &out, NULL, 0))
    assert(says(AFTER(in.dtype = FUSELIFT_OBJECT_I32), "input `x` must be f32[n, 3]"));
    assert(says(AFTER(in.rank = 99), "input `x` must be"));
    assert(says(AFTER(in.shape[1] = 4), "input `x` must be"));
    assert(says(AFTER(in.shape[0] = -2), "input `x` must be"));
    assert(says(AFTER(in.data = NULL), "input `x` is a null pointer"));
    assert(AFTER(in.shape[0] = INT64_MAX / 4) == FUSELIFT_OBJECT_SIZE_OVERFLOW);
    assert(AFTER(in.strides = ((int64_t[]){INT64_MIN, 1})) == FUSELIFT_OBJECT_SIZE_OVERFLOW);
    assert(says(AFTER(out.shape[0] = 1), "output `y` must be f32[n, 3]"));
    assert(says(AFTER(out.data = NULL), "output `y` is a null pointer"));
    assert(says(AFTER(out.data = x + 5), "output `y` overlaps"));
    assert(says(AFTER(out.strides = ((int64_t[]){0, 1})), "output `y` overlaps"));
    assert(first_scale_run(NULL, &out, NULL, 0) == FUSELIFT_OBJECT_NULL_ARGUMENT);
    assert(first_scale_query(&in, NULL, NULL) == FUSELIFT_OBJECT_NULL_ARGUMENT);
    assert(memcmp(y, (float[]){9, 9, 9, 9, 9, 9}, sizeof y) == 0);

    assert(AFTER(out.data = x + 6) == 0);
    assert(AFTER((in.shape[0] = out.shape[0] = 0, in.data = out.data = NULL)) == 0);
    assert(!strcmp(first_message(0), "success") && says(-1, "no such status") && says(1000, "no such status"));
}

static void each_object_has_its_own_weights(void) {
    float x[] = {1, 2, 3}, y[3];
    tensor input = matrix(x, 1, 3), output = matrix(y, 1, 3);
    assert(first_scale_run(&input, &output, NULL, 0) == 0 && y[0] == 2 && y[2] == 12);
    assert(second_scale_run(&input, &output, NULL, 0) == 0 && y[0] == -1 && y[2] == -9);
}

static void a_late_output_lies_in_the_arena(void) {
    float x[] = {1, -2, 3};
    char arena[1 << 14];
    tensor input = {.data = x, .dtype = FUSELIFT_OBJECT_F32, .rank = 1, .shape = {3}}, output = {0};
    assert(second_positive_query(&input, &output, NULL) == 0 && output.shape[0] == -1);
    size_t bytes = 0;
    int status;
    while ((status = second_positive_run(&input, &output, arena, bytes)) == FUSELIFT_OBJECT_ARENA_TOO_SMALL) {
        assert(++bytes <= sizeof arena);
    }
    assert(status == 0 && output.shape[0] == 2 && memcmp(output.data, (float[]){1, 3}, 8) == 0);
    assert((char *)output.data >= arena && (char *)output.data + 8 <= arena + bytes);
    assert(second_endless_run(&input, &output, arena, sizeof arena) == FUSELIFT_OBJECT_ARENA_TOO_SMALL);
}

int main(void) {
    pthread_t other;
    assert(pthread_create(&other, NULL, center_many_times, NULL) == 0);
    center_many_times(NULL);
    assert(pthread_join(other, NULL) == 0);
    wrong_tensors_are_refused();
    each_object_has_its_own_weights();
    a_late_output_lies_in_the_arena();
    return 0;
}
