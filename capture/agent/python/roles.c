#include "capture/agent/python/roles.h"

#include "capture/agent/core/given_roles.h"
#include "capture/agent/core/names.h"
#include "capture/agent/python/wrappers.h"
#include "formats/event/event.h"

enum { MOST_WRAPPING = 4, LABEL_BYTES = 256 };

struct role {
    unsigned category;
    uint32_t module, label; /* with no label, one is made from the name */
    PyObject *name;
    bool rest, tells_of_ties;
};

static bool make_label(const struct tensor_place *place, PyObject *name, uint32_t *label) {
    char text[LABEL_BYTES] = "";
    const char *start = name && PyUnicode_Check(name) ? PyUnicode_AsUTF8(name) : "";
    if (!start) return false;
    if (*start) snprintf(text, sizeof text, "%.160s ", start);
    tensor_describe(place, text, sizeof text);
    *label = names_detail(text, strlen(text));
    return true;
}

static bool give_role(PyObject *tensor, struct role *role, int depth);

/* Leaves `role` as give_role() left it for the first part, if there is only one. */
static bool give_role_to_parts(PyObject *tensor, struct role *role, int depth) {
    PyObject *parts = wrappers_parts(tensor);
    if (!parts) return guard_ignore();
    bool fine = true;
    Py_ssize_t count = PyList_GET_SIZE(parts);
    for (Py_ssize_t i = 0; fine && i < count; i++) {
        struct role copy = *role;
        fine = give_role(PyList_GET_ITEM(parts, i), count == 1 ? role : &copy, depth + 1);
    }
    Py_DECREF(parts);
    return fine;
}

/* Leaves in `role` the module and label that the bytes have: for a tied weight, those of its first holder. */
static bool give_role_at(struct tensor_place place, struct role *role) {
    struct given_role given = {.module = role->module, .label = role->label};
    if (!role->rest) {
        if (!place.count) return true;
        given.offset = place.first * place.element_size;
        given.size = place.count * place.element_size;
    }
    if (!given_roles_find(place.device, place.address, &given)) {
        if (!given.label && !make_label(&place, role->name, &given.label)) return false;
        given_roles_add(place.device, place.address, given, role->category);
    }
    if (role->tells_of_ties && given.module != role->module && role->category == CATEGORY_PARAMETER)
        given_roles_repeat(place.device, place.address,
                           (struct given_role){given.offset, given.size, role->module, given.label}, role->category);
    role->module = given.module;
    role->label = given.label;
    return true;
}

static bool give_role(PyObject *tensor, struct role *role, int depth) {
    struct tensor_place place;
    if (!tensor_check(tensor) || depth > MOST_WRAPPING) return true;
    return tensor_locate(tensor, &place) ? give_role_at(place, role) : give_role_to_parts(tensor, role, depth);
}

bool roles_of_tensor(PyObject *tensor, unsigned category, uint32_t module, PyObject *name, bool rest) {
    return give_role(tensor, &(struct role){category, module, .name = name, .rest = rest}, 0);
}

static bool give_gradient_role(PyObject *parameter, struct role role) {
    GUARD_NAME(is_leaf_name, "is_leaf");
    GUARD_NAME(grad_name, "grad");
    if (!tensor_check(parameter)) return true;
    role.category = CATEGORY_GRADIENT;
    struct tensor_place place;
    if (tensor_peek_gradient(parameter, &place)) return give_role_at(place, &role);
    /* Asking any other tensor for its gradient makes a warning. */
    PyObject *is_leaf = PyObject_GetAttr(parameter, is_leaf_name);
    Py_XDECREF(is_leaf);
    if (is_leaf != Py_True) return is_leaf;
    PyObject *gradient = PyObject_GetAttr(parameter, grad_name);
    bool fine = gradient && give_role(gradient, &role, 0);
    Py_XDECREF(gradient);
    return fine;
}

/* A scripted module keeps its tensors in an object that only looks like a dict. */
static PyObject *as_dict(PyObject *mapping) {
    if (PyDict_Check(mapping)) return Py_NewRef(mapping);
    GUARD_NAME(items_name, "items");
    PyObject *method = PyObject_GetAttr(mapping, items_name), *items = method ? guard_call(method, NULL, 0) : NULL;
    PyObject *dict = items ? PyDict_New() : NULL;
    if (dict && items != Py_None && PyDict_MergeFromSeq2(dict, items, 1)) Py_CLEAR(dict);
    Py_XDECREF(items);
    Py_XDECREF(method);
    return dict;
}

static bool give_roles_by_name(PyObject *mapping, struct role each, bool with_gradients) {
    if (!mapping || (PyDict_Check(mapping) && !PyDict_GET_SIZE(mapping))) return true;
    PyObject *dict = as_dict(mapping), *tensor;
    bool fine = dict;
    for (Py_ssize_t position = 0; fine && PyDict_Next(dict, &position, &each.name, &tensor);) {
        struct role role = each;
        Py_INCREF(role.name);
        Py_INCREF(tensor);
        fine = give_role(tensor, &role, 0) && (!with_gradients || give_gradient_role(tensor, role));
        Py_DECREF(tensor);
        Py_DECREF(role.name);
    }
    Py_XDECREF(dict);
    return fine;
}

bool roles_of_module(PyObject *attributes, uint32_t module, enum roles_depth depth) {
    GUARD_NAME(parameters, "_parameters");
    GUARD_NAME(buffers, "_buffers");
    struct role parameter = {CATEGORY_PARAMETER, module, .tells_of_ties = depth == ROLES_AND_TIES};
    return give_roles_by_name(PyDict_GetItemWithError(attributes, parameters), parameter, depth != ROLES_OF_WEIGHTS) &&
           give_roles_by_name(PyDict_GetItemWithError(attributes, buffers), (struct role){CATEGORY_BUFFER, module},
                              false);
}

/* State is mostly a dict of tensors, but L-BFGS keeps lists of them, and others nest further. */
static bool give_state_roles(PyObject *state, uint32_t module, PyObject *name, int depth) {
    if (tensor_check(state)) return roles_of_tensor(state, CATEGORY_OPTIMIZER, module, name, false);
    if (depth > MOST_WRAPPING) return true;
    bool fine = true, is_sequence = PyList_Check(state) || PyTuple_Check(state);
    PyObject *value;
    for (Py_ssize_t position = 0; fine;) {
        if (is_sequence && position < PySequence_Fast_GET_SIZE(state))
            value = PySequence_Fast_GET_ITEM(state, position++);
        else if (!PyDict_Check(state) || !PyDict_Next(state, &position, &name, &value))
            break;
        Py_INCREF(value);
        Py_XINCREF(name);
        fine = give_state_roles(value, module, name, depth + 1);
        Py_XDECREF(name);
        Py_DECREF(value);
    }
    return fine;
}

static bool give_group_roles(PyObject *group) {
    PyObject *listed = PyMapping_GetItemString(group, "params"), *parameters = listed ? PySequence_List(listed) : NULL;
    bool fine = parameters;
    for (Py_ssize_t i = 0; fine && i < PyList_GET_SIZE(parameters); i++) {
        struct role role = {CATEGORY_PARAMETER};
        PyObject *parameter = PyList_GET_ITEM(parameters, i);
        fine = give_role(parameter, &role, 0) && give_gradient_role(parameter, role);
    }
    Py_XDECREF(parameters);
    Py_XDECREF(listed);
    return fine;
}

bool roles_of_optimizer(PyObject *groups, PyObject *state) {
    bool fine = true;
    for (Py_ssize_t i = 0; fine && i < PyList_GET_SIZE(groups); i++)
        fine = give_group_roles(PyList_GET_ITEM(groups, i));
    PyObject *parameter, *kept;
    for (Py_ssize_t position = 0; fine && PyDict_Next(state, &position, &parameter, &kept);) {
        struct role owner = {CATEGORY_PARAMETER};
        Py_INCREF(parameter);
        Py_INCREF(kept);
        fine = give_role(parameter, &owner, 0) && give_state_roles(kept, owner.module, parameter, 0);
        Py_DECREF(kept);
        Py_DECREF(parameter);
    }
    return fine;
}

static bool give_plain_gradient_role(PyObject *parameter) {
    struct tensor_place place, gradient;
    if (!tensor_peek_gradient(parameter, &gradient) || !gradient.count || !tensor_locate(parameter, &place))
        return false;
    struct given_role given = {place.first * place.element_size, place.count * place.element_size};
    if (!given.size || !given_roles_find(place.device, place.address, &given) || !given.module || !given.label)
        return false;
    return give_role_at(gradient, &(struct role){CATEGORY_GRADIENT, given.module, given.label});
}

size_t roles_of_plain_gradients(PyObject *groups) {
    size_t count = 0;
    for (Py_ssize_t i = 0; PyList_Check(groups) && i < PyList_GET_SIZE(groups); i++) {
        PyObject *group = PyList_GET_ITEM(groups, i);
        PyObject *parameters = PyDict_Check(group) ? PyDict_GetItemString(group, "params") : NULL;
        for (Py_ssize_t j = 0; parameters && PyList_Check(parameters) && j < PyList_GET_SIZE(parameters); j++)
            count += give_plain_gradient_role(PyList_GET_ITEM(parameters, j));
    }
    return count;
}
