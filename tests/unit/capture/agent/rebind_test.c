#include "capture/agent/core/rebind.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

int subject_lazy(void), subject_protected(void);

static int (*original)(void);

static int hundred_more(void) { return original() + 100; }

static void a_slot_that_was_never_called_stays_rebound(void **state) {
    (void)state;
    assert_true(rebind("libsubject_lazy.so", &(struct rebinding){"getppid", hundred_more, &original}));
    for (int call = 0; call < 2; call++) assert_int_equal(subject_lazy(), getppid() + 101);
    assert_int_equal(subject_protected(), getppid() + 1);
}

static void a_protected_slot_is_rebound_once_however_often_it_is_asked(void **state) {
    (void)state;
    for (int time = 0; time < 2; time++)
        assert_true(rebind("libsubject_protected.so", &(struct rebinding){"*ppid", hundred_more, &original}));
    assert_int_equal(subject_protected(), getppid() + 101);
}

static void a_missing_library_or_import_is_refused(void **state) {
    (void)state;
    int (*unset)(void) = NULL;
    assert_false(rebind("libabsent.so", &(struct rebinding){"getppid", hundred_more, &unset}));
    assert_false(rebind("libsubject_lazy.so", &(struct rebinding){"getuid", hundred_more, &unset}));
    assert_null(unset);
    assert_null(rebind_lookup("libabsent.so", "getppid"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slot_that_was_never_called_stays_rebound),
        cmocka_unit_test(a_protected_slot_is_rebound_once_however_often_it_is_asked),
        cmocka_unit_test(a_missing_library_or_import_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
