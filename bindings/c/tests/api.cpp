// Every function of the C API, used rightly and wrongly, from C++. Its argument is tests/modules/version1.flm.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include <fuselift.h>

namespace {

std::atomic<int> failures{0};

void expect(bool holds, int line, const char *detail) {
    if (!holds) {
        std::fprintf(stderr, "api.cpp:%d: %s\n", line, detail);
        failures++;
    }
}

void expect_status(fuselift_status *status, fuselift_code code, const char *cause, int line) {
    const std::string message = fuselift_status_message(status);
    expect(fuselift_status_code(status) == code && message.find(cause) != std::string::npos, line, message.c_str());
    fuselift_status_release(status);
}

#define EXPECT(condition) expect(condition, __LINE__, #condition)
#define FAILS(call, code, cause) expect_status(call, code, cause, __LINE__)
#define INVALID(call, cause) FAILS(call, FUSELIFT_INVALID_INPUT, cause)
#define OK(call) FAILS(call, FUSELIFT_OK, "ok")

using Floats = std::vector<float>;

struct Heap {
    std::atomic<size_t> bytes{0};
    bool is_exhausted = false;

    static void *allocate(void *context, size_t size, size_t alignment) {
        Heap *heap = static_cast<Heap *>(context);
        void *block = nullptr;
        if (!heap->is_exhausted && posix_memalign(&block, alignment, size) == 0) heap->bytes += size;
        return block;
    }

    static void deallocate(void *context, void *block, size_t size, size_t) {
        static_cast<Heap *>(context)->bytes -= size;
        std::free(block);
    }
} heap;

const char *path;
fuselift_instance *instance;
fuselift_device *device;
fuselift_module *module;

const size_t four[] = {4};
const fuselift_layout vector4 = {FUSELIFT_F32, 1, four, nullptr, 0};

fuselift_buffer *wrap(Floats &numbers, const fuselift_layout &layout = vector4) {
    fuselift_buffer *buffer;
    OK(fuselift_buffer_wrap(&layout, numbers.data(), numbers.size() * sizeof(float), &buffer));
    return buffer;
}

Floats read_and_release(fuselift_buffer *buffer, size_t count) {
    Floats numbers(count);
    OK(fuselift_buffer_read(buffer, numbers.data(), count * sizeof(float)));
    fuselift_buffer_release(buffer);
    return numbers;
}

fuselift_function *lookup(const char *name, const fuselift_module *from = module) {
    fuselift_function *function;
    OK(fuselift_function_lookup(from, name, device, &function));
    return function;
}

// The function outlives the module, which this releases.
void expect_squares(fuselift_module *from, const char *name) {
    fuselift_function *function = lookup(name, from);
    fuselift_module_release(from);
    Floats x = {1, 2, 3, 4};
    fuselift_buffer *input = wrap(x), *inputs[] = {input, input}, *output;
    OK(fuselift_function_invoke(function, inputs, 2, &output, 1));
    fuselift_function_release(function);
    EXPECT(read_and_release(output, 4) == Floats({1, 4, 9, 16}));
    fuselift_buffer_release(input);
}

void null_is_an_error() {
    size_t count;
    const char *text;
    void *data;
    fuselift_port port;
    fuselift_layout layout;
    fuselift_instance *no_instance;
    fuselift_device *no_device = device;
    fuselift_module *no_module = module;
    fuselift_function *no_function;
    fuselift_buffer *no_buffer;
    const fuselift_allocator half = {nullptr, Heap::allocate, nullptr};
    INVALID(fuselift_instance_create(nullptr, nullptr), "`instance` is NULL");
    INVALID(fuselift_instance_create(&half, &no_instance), "`deallocate` is NULL");
    INVALID(fuselift_driver_count(nullptr, &count), "`instance` is NULL");
    INVALID(fuselift_driver_info(instance, 0, &text, nullptr), "`description` is NULL");
    INVALID(fuselift_device_create(instance, nullptr, 0, &no_device), "`driver` is NULL");
    INVALID(fuselift_module_load_file(instance, nullptr, &no_module), "`path` is NULL");
    INVALID(fuselift_module_load_bytes(instance, nullptr, 9, &no_module), "`data` is NULL");
    INVALID(fuselift_module_borrow_bytes(nullptr, "", 0, &no_module), "`instance` is NULL");
    INVALID(fuselift_module_compile_text(instance, nullptr, &no_module), "`source` is NULL");
    INVALID(fuselift_module_compile_onnx_file(nullptr, "", &no_module), "`instance` is NULL");
    INVALID(fuselift_module_compile_onnx_bytes(instance, nullptr, 1, &no_module), "`data` is NULL");
    INVALID(fuselift_module_function_count(nullptr, &count), "`module` is NULL");
    INVALID(fuselift_module_function_name(module, 0, nullptr), "`name` is NULL");
    INVALID(fuselift_function_lookup(module, "collatz", nullptr, &no_function), "`device` is NULL");
    INVALID(fuselift_function_counts(nullptr, &count, &count), "`function` is NULL");
    INVALID(fuselift_function_input(nullptr, 0, &port), "`function` is NULL");
    INVALID(fuselift_function_output(nullptr, 0, &port), "`function` is NULL");
    INVALID(fuselift_function_invoke(nullptr, nullptr, 0, nullptr, 0), "`function` is NULL");
    INVALID(fuselift_function_invoke_into(nullptr, nullptr, 0, nullptr, 0), "`function` is NULL");
    INVALID(fuselift_buffer_wrap(nullptr, &count, 8, &no_buffer), "`layout` is NULL");
    INVALID(fuselift_buffer_wrap_const(&vector4, nullptr, 16, &no_buffer), "`data` is NULL");
    INVALID(fuselift_buffer_allocate(nullptr, &vector4, &no_buffer), "`device` is NULL");
    INVALID(fuselift_buffer_layout(nullptr, &layout), "`buffer` is NULL");
    INVALID(fuselift_buffer_data(nullptr, &data), "`buffer` is NULL");
    INVALID(fuselift_buffer_read(nullptr, &count, 8), "`buffer` is NULL");
    INVALID(fuselift_buffer_write(nullptr, &count, 8), "`buffer` is NULL");
    EXPECT(!no_instance && !no_device && !no_module && !no_function && !no_buffer);
    fuselift_instance_release(no_instance);
    fuselift_device_release(no_device);
    fuselift_module_release(no_module);
    fuselift_function_release(no_function);
    fuselift_buffer_release(no_buffer);
}

void names_and_types_are_listed() {
    size_t inputs, outputs, functions;
    const char *name;
    fuselift_device *no_device;
    fuselift_function *function;
    EXPECT(fuselift_version()[1] == '.');
    INVALID(fuselift_driver_info(instance, 2, &name, &name), "no driver 2");
    INVALID(fuselift_device_create(instance, "cuda", 0, &no_device), "only inline and threaded");
    INVALID(fuselift_function_lookup(module, "other.lookup", device, &function), "module.lookup");
    INVALID(fuselift_function_lookup(module, "\xff", device, &function), "not UTF-8");
    OK(fuselift_module_function_count(module, &functions));
    OK(fuselift_module_function_name(module, 1, &name));
    EXPECT(functions == 4 && std::string(name) == "module.weighted_sums");

    fuselift_port port;
    OK(fuselift_function_counts(function = lookup(name), &inputs, &outputs));
    OK(fuselift_function_input(function, 0, &port));
    EXPECT(inputs == 1 && outputs == 1 && std::string(port.name) + port.description == "xf32[n, 3]");
    EXPECT(port.dtype == FUSELIFT_F32 && port.rank == 2 && port.shape[0] == -1 && port.shape[1] == 3);
    INVALID(fuselift_function_output(function, 1, &port), "no output 1");
    fuselift_function_release(function);
}

void wrong_layouts_are_refused() {
    Floats x = {1, 2, 3, 4};
    const size_t huge[] = {size_t(1) << 40, size_t(1) << 40}, many[17] = {};
    const ptrdiff_t backwards[] = {-1};
    fuselift_buffer *buffer;
    const auto over_x = [&](fuselift_layout layout) { return fuselift_buffer_wrap(&layout, x.data(), 16, &buffer); };
    INVALID(over_x({8, 1, four, nullptr, 0}), "8 is not the number of a dtype");
    INVALID(over_x({FUSELIFT_F64, 1, four, nullptr, 0}), "reaches elements 0 to 3");
    INVALID(over_x({FUSELIFT_F32, 1, four, backwards, 2}), "reaches elements -1 to 2");
    INVALID(over_x({FUSELIFT_F32, 1, nullptr, nullptr, 0}), "`shape` is NULL");
    FAILS(over_x({FUSELIFT_F32, 2, huge, nullptr, 0}), FUSELIFT_OVER_LIMIT, "limit");
    FAILS(over_x({FUSELIFT_F32, 17, many, nullptr, 0}), FUSELIFT_OVER_LIMIT, "rank 17");

    OK(over_x({FUSELIFT_F32, 1, four, backwards, 3}));
    INVALID(fuselift_buffer_read(buffer, x.data(), 12), "takes 16 bytes");
    OK(fuselift_buffer_write(buffer, x.data(), 16));
    EXPECT(x == Floats({4, 3, 2, 1}));
    fuselift_buffer_release(buffer);
}

void wrong_calls_write_nothing() {
    Floats x = {1, 2, 3, 4};
    const size_t three[] = {3};
    fuselift_function *function = lookup("simple_mul");
    fuselift_buffer *right = wrap(x), *wrong = wrap(x, {FUSELIFT_F32, 1, three, nullptr, 0}), *constant, *made = right;
    OK(fuselift_buffer_wrap_const(&vector4, x.data(), 16, &constant));
    fuselift_buffer *good[] = {right, constant}, *bad[] = {right, wrong}, *missing[] = {right, nullptr};
    INVALID(fuselift_function_invoke(function, bad, 2, &made, 1), "input `b` must be f32[4], but it is f32[3]");
    INVALID(fuselift_function_invoke(function, good, 1, &made, 1), "(a, b), but the call has 1");
    INVALID(fuselift_function_invoke(function, good, 2, &made, 0), "`output_count` is 0");
    INVALID(fuselift_function_invoke(function, missing, 2, &made, 1), "`inputs[1]` is NULL");
    INVALID(fuselift_function_invoke_into(function, good, 2, &wrong, 1), "output `y` must be f32[4]");
    INVALID(fuselift_function_invoke_into(function, good, 2, &constant, 1), "output 0: the buffer is over constant");
    INVALID(fuselift_function_invoke_into(function, good, 2, bad, 2), "outputs 0 and 1 overlap");
    EXPECT(!made && x == Floats({1, 2, 3, 4}));

    OK(fuselift_function_invoke_into(function, good, 2, &right, 1));
    EXPECT(x == Floats({1, 4, 9, 16}));
    for (fuselift_buffer *buffer : {right, wrong, constant}) fuselift_buffer_release(buffer);
    fuselift_function_release(function);
}

void threads_share_a_function_and_strided_input() {
    const size_t rows = 100000, shape[] = {rows, 3};
    const ptrdiff_t column_major[] = {1, rows};
    Floats x(3 * rows, 2);
    fuselift_buffer *input = wrap(x, {FUSELIFT_F32, 2, shape, column_major, 0});
    fuselift_function *function = lookup("weighted_sums");
    const auto call = [&] {
        fuselift_buffer *output;
        fuselift_layout layout;
        OK(fuselift_function_invoke(function, &input, 1, &output, 1));
        OK(fuselift_buffer_layout(output, &layout));
        EXPECT(layout.rank == 1 && layout.shape[0] == rows && layout.strides[0] == 1);
        EXPECT(read_and_release(output, rows) == Floats(rows, 222));
    };
    std::thread other(call);
    call();
    other.join();
    fuselift_function_release(function);
    fuselift_buffer_release(input);
}

void memory_comes_from_the_allocator() {
    fuselift_buffer *buffer;
    void *data;
    OK(fuselift_buffer_allocate(device, &vector4, &buffer));
    OK(fuselift_buffer_data(buffer, &data));
    EXPECT(heap.bytes >= 16 && reinterpret_cast<uintptr_t>(data) % 64 == 0);
    EXPECT(read_and_release(buffer, 4) == Floats(4, 0));
    heap.is_exhausted = true;
    FAILS(fuselift_buffer_allocate(device, &vector4, &buffer), FUSELIFT_OVER_LIMIT, "memory");
    heap.is_exhausted = false;
}

void modules_load_from_bytes() {
    std::ifstream file(path, std::ios::binary);
    std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    fuselift_module *copied, *refused;
    OK(fuselift_module_load_bytes(instance, bytes.data(), bytes.size(), &copied));
    EXPECT(heap.bytes >= bytes.size());
    bytes.back()++;
    INVALID(fuselift_module_borrow_bytes(instance, bytes.data(), bytes.size(), &refused), "checksum");
    INVALID(fuselift_module_load_bytes(instance, bytes.data(), 100, &refused), "truncated");
    INVALID(fuselift_module_load_file(instance, "absent.flm", &refused), "absent.flm");
    expect_squares(copied, "module.simple_mul");
}

// An ONNX model whose graph `g` has y = Mul(a, b), on f32[4]. Each field is a tag, a length and its bytes.
std::string onnx_model() {
    const auto field = [](int number, std::string bytes) { return std::string{char(number << 3 | 2), char(bytes.size())} + bytes; };
    const auto vector = [&](const char *name) { return field(1, name) + field(2, field(1, "\x08\x01" + field(2, field(1, "\x08\x04")))); };
    const std::string node = field(1, "a") + field(1, "b") + field(2, "y") + field(4, "Mul");
    const std::string ports = field(11, vector("a")) + field(11, vector("b")) + field(12, vector("y"));
    return "\x08\x08" + field(7, field(1, node) + field(2, "g") + ports) + field(8, "\x10\x11");
}

void only_the_full_library_compiles() {
    const char *text = "func mul(a: f32[n], b: f32[n]) -> (y) { y = a * b }";
    const std::string model = onnx_model();
    fuselift_module *compiled;
    if (!fuselift_has_compiler()) {
        FAILS(fuselift_module_compile_text(instance, text, &compiled), FUSELIFT_UNSUPPORTED, "runtime-only");
        return;
    }
    INVALID(fuselift_module_compile_text(instance, "func f(a: f33[n])", &compiled), "f33");
    INVALID(fuselift_module_compile_onnx_bytes(instance, model.data(), 9, &compiled), "ONNX");
    OK(fuselift_module_compile_text(instance, text, &compiled));
    expect_squares(compiled, "module.mul");
    OK(fuselift_module_compile_onnx_bytes(instance, model.data(), model.size(), &compiled));
    expect_squares(compiled, "g");
    std::ofstream("mul.onnx", std::ios::binary) << model;
    OK(fuselift_module_compile_onnx_file(instance, "mul.onnx", &compiled));
    expect_squares(compiled, "g");
}

} // namespace

int main(int, char **argv) {
    const fuselift_allocator allocator = {&heap, Heap::allocate, Heap::deallocate};
    OK(fuselift_instance_create(&allocator, &instance));
    OK(fuselift_device_create(instance, "threaded", 2, &device));
    OK(fuselift_module_load_file(instance, path = argv[1], &module));

    null_is_an_error();
    names_and_types_are_listed();
    wrong_layouts_are_refused();
    wrong_calls_write_nothing();
    threads_share_a_function_and_strided_input();
    memory_comes_from_the_allocator();
    modules_load_from_bytes();
    only_the_full_library_compiles();

    fuselift_instance_release(instance);
    fuselift_module_release(module);
    fuselift_device_release(device);
    EXPECT(heap.bytes == 0);
    std::printf("%d failures, with%s the compiler\n", failures.load(), fuselift_has_compiler() ? "" : "out");
    return failures != 0;
}
