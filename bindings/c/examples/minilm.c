// Prints the embedding of a sentence by all-MiniLM-L6-v2, with only the runtime library.
//
//     hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx --local-dir .
//     fuselift compile onnx/model.onnx -o minilm.flm
//     minilm minilm.flm 101 7592 2088 102       # the tokens of "hello world"

#include <math.h>

#include "check.h"

enum { MOST_TOKENS = 512, WIDTH = 384 };

// The mean over the tokens, scaled to a length of 1.
static void print_embedding(const float *states, size_t tokens) {
    double sums[WIDTH] = {0}, squares = 0;
    for (size_t at = 0; at < tokens * WIDTH; at++) {
        sums[at % WIDTH] += states[at];
    }
    for (size_t at = 0; at < WIDTH; at++) {
        squares += sums[at] * sums[at];
    }
    for (size_t at = 0; at < WIDTH; at++) {
        printf("%.6f\n", sums[at] / sqrt(squares));
    }
}

int main(int argc, char **argv) {
    if (argc < 3 || argc - 2 > MOST_TOKENS) {
        fprintf(stderr, "usage: minilm MODULE TOKEN...\n");
        return 2;
    }
    const size_t tokens = (size_t)argc - 2;
    static int64_t ids[MOST_TOKENS], mask[MOST_TOKENS], types[MOST_TOKENS];
    for (size_t at = 0; at < tokens; at++) {
        ids[at] = atoll(argv[at + 2]);
        mask[at] = 1;
    }

    fuselift_instance *instance;
    fuselift_device *device;
    fuselift_module *module;
    fuselift_function *function;
    const char *name;
    check(fuselift_instance_create(NULL, &instance));
    check(fuselift_device_create(instance, "threaded", 0, &device));
    check(fuselift_module_load_file(instance, argv[1], &module));
    check(fuselift_module_function_name(module, 0, &name));
    check(fuselift_function_lookup(module, name, device, &function));

    static float states[MOST_TOKENS * WIDTH];
    const size_t shape[] = {1, tokens, WIDTH};
    const fuselift_layout sentence = {.dtype = FUSELIFT_I64, .rank = 2, .shape = shape};
    const fuselift_layout vectors = {.dtype = FUSELIFT_F32, .rank = 3, .shape = shape};
    fuselift_buffer *inputs[3], *output;
    check(fuselift_buffer_wrap(&sentence, ids, sizeof ids, &inputs[0]));
    check(fuselift_buffer_wrap(&sentence, mask, sizeof mask, &inputs[1]));
    check(fuselift_buffer_wrap(&sentence, types, sizeof types, &inputs[2]));
    check(fuselift_buffer_wrap(&vectors, states, sizeof states, &output));

    check(fuselift_function_invoke_into(function, inputs, 3, &output, 1));
    print_embedding(states, tokens);

    fuselift_buffer_release(output);
    for (size_t at = 0; at < 3; at++) {
        fuselift_buffer_release(inputs[at]);
    }
    fuselift_function_release(function);
    fuselift_module_release(module);
    fuselift_device_release(device);
    fuselift_instance_release(instance);
    return 0;
}
