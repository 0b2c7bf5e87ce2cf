#define Py_BUILD_CORE_MODULE
#include <Python.h>

#include "capture/agent/core/frames.h"

#include "capture/agent/core/table.h"

#if PY_VERSION_HEX >= 0x030e0000
#include <internal/pycore_interpframe.h>
#elif PY_VERSION_HEX >= 0x030b0000
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

#if PY_VERSION_HEX >= 0x030b0000

#if PY_VERSION_HEX >= 0x030d0000
#define INNERMOST(thread) ((thread)->current_frame)
#define CODE(frame) _PyFrame_GetCode(frame)
#define INSTRUCTION(frame) ((frame)->instr_ptr)
#else
#define INNERMOST(thread) ((thread)->cframe ? (thread)->cframe->current_frame : NULL)
#define CODE(frame) ((frame)->f_code)
#define INSTRUCTION(frame) ((frame)->prev_instr)
#endif

#define FRAME _PyInterpreterFrame
#define CALLER(frame) ((frame)->previous)
/* An instruction lies inside its code object, so this leaves that object, which is seldom in the cache, unread. */
#define POSITION(frame) ((uintptr_t)INSTRUCTION(frame))

size_t frames_collect(struct running_frame *frames, size_t most) {
    PyThreadState *thread = PyGILState_GetThisThreadState();
    size_t count = 0;
    for (_PyInterpreterFrame *frame = thread ? INNERMOST(thread) : NULL; frame && count < most;
         frame = frame->previous) {
#if PY_VERSION_HEX >= 0x030e0000
        if (frame->owner >= FRAME_OWNED_BY_INTERPRETER) continue;
#elif PY_VERSION_HEX >= 0x030c0000
        if (frame->owner == FRAME_OWNED_BY_CSTACK) continue;
#endif
        if (!_PyFrame_IsIncomplete(frame)) frames[count++] = (struct running_frame){CODE(frame), INSTRUCTION(frame)};
    }
    return count;
}

static int byte_offset(struct running_frame frame) {
    ptrdiff_t offset = (const char *)frame.instruction - ((const PyCodeObject *)frame.code)->co_code_adaptive;
    /* Without the GIL, a thread may run a copy of the bytecode that is its own. The first line then stands in. */
    return offset >= 0 && offset < Py_SIZE(frame.code) * 2 ? (int)offset : -1;
}

#else

#define INNERMOST(thread) ((thread)->frame)
#define FRAME PyFrameObject
#define CALLER(frame) ((frame)->f_back)
#define POSITION(frame) table_key((uintptr_t)(frame)->f_code, (uint64_t)(frame)->f_lasti)

size_t frames_collect(struct running_frame *frames, size_t most) {
    PyThreadState *thread = PyGILState_GetThisThreadState();
    size_t count = 0;
    for (PyFrameObject *frame = thread ? thread->frame : NULL; frame && count < most; frame = frame->f_back)
        frames[count++] = (struct running_frame){frame->f_code, (const void *)(intptr_t)frame->f_lasti};
    return count;
}

static int byte_offset(struct running_frame frame) { return (int)(intptr_t)frame.instruction * 2; }

#endif

struct frames_anchor frames_fingerprint(const struct frames_anchor *outer, size_t most) {
    PyThreadState *thread = PyGILState_GetThisThreadState();
    const FRAME *innermost = thread ? INNERMOST(thread) : NULL;
    uint64_t fingerprint = 0;
    for (const FRAME *frame = innermost; frame && most--; frame = CALLER(frame)) {
        fingerprint = table_key(fingerprint, POSITION(frame));
        if (frame == outer->frame) return (struct frames_anchor){innermost, table_key(fingerprint, outer->fingerprint)};
    }
    return (struct frames_anchor){innermost, fingerprint};
}

/* PyUnicode_AsUTF8() may allocate. */
static size_t copy_as_utf8(PyObject *text, char *bytes) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t length = 0;
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text) && length + 4 < FRAMES_TEXT_BYTES; i++) {
        Py_UCS4 character = PyUnicode_READ_CHAR(text, i);
        if (!character || Py_UNICODE_IS_SURROGATE(character)) character = '?';
        int more = (character > 0x7f) + (character > 0x7ff) + (character > 0xffff);
        bytes[length++] = (char)(leads[more] | character >> 6 * more);
        while (more--) bytes[length++] = (char)(0x80 | (character >> 6 * more & 0x3f));
    }
    bytes[length] = 0;
    return length;
}

void frames_describe(struct running_frame frame, struct frame_text *text) {
    PyCodeObject *code = (PyCodeObject *)frame.code;
    int line = PyCode_Addr2Line(code, byte_offset(frame));
    text->line = (unsigned)(line > 0 ? line : code->co_firstlineno);
    text->file_length = copy_as_utf8(code->co_filename, text->file);
    text->function_length = copy_as_utf8(code->co_name, text->function);
}

static destructor free_code;
static void (*tell_of_code)(const void *code);

static void tell_and_free_code(PyObject *code) {
    tell_of_code(code);
    free_code(code);
}

void frames_watch_code(void (*callback)(const void *code)) {
    tell_of_code = callback;
    free_code = PyCode_Type.tp_dealloc;
    PyCode_Type.tp_dealloc = tell_and_free_code;
}
