// Multiplies two vectors with a module that is embedded in the program, on each driver.

#include "check.h"

static const unsigned char module_bytes[] = {
#include "simple_mul.flm.inc"
};

static void multiply(const fuselift_instance *instance, const fuselift_module *module, const char *driver) {
    fuselift_device *device;
    fuselift_function *function;
    check(fuselift_device_create(instance, driver, 0, &device));
    check(fuselift_function_lookup(module, "module.simple_mul", device, &function));

    // One input is a view of our memory, and the other has memory of its own.
    const float a[] = {1, 2, 3, 4}, b[] = {0.5f, 10, 100, -1};
    const size_t shape[] = {4};
    const fuselift_layout vector = {.dtype = FUSELIFT_F32, .rank = 1, .shape = shape};
    fuselift_buffer *inputs[2], *output;
    check(fuselift_buffer_wrap_const(&vector, a, sizeof a, &inputs[0]));
    check(fuselift_buffer_allocate(device, &vector, &inputs[1]));
    check(fuselift_buffer_write(inputs[1], b, sizeof b));

    float y[4];
    check(fuselift_function_invoke(function, inputs, 2, &output, 1));
    check(fuselift_buffer_read(output, y, sizeof y));
    printf("%s: %g %g %g %g\n", driver, y[0], y[1], y[2], y[3]);

    fuselift_buffer_release(output);
    fuselift_buffer_release(inputs[0]);
    fuselift_buffer_release(inputs[1]);
    fuselift_function_release(function);
    fuselift_device_release(device);
}

int main(void) {
    fuselift_instance *instance;
    fuselift_module *module;
    check(fuselift_instance_create(NULL, &instance));
    check(fuselift_module_borrow_bytes(instance, module_bytes, sizeof module_bytes, &module));

    size_t drivers;
    check(fuselift_driver_count(instance, &drivers));
    for (size_t index = 0; index < drivers; index++) {
        const char *name, *description;
        check(fuselift_driver_info(instance, index, &name, &description));
        multiply(instance, module, name);
    }

    fuselift_module_release(module);
    fuselift_instance_release(instance);
    return 0;
}
