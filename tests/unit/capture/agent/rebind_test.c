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
    assert_true(rebind((struct symbol){"libsubject_lazy.so", "getppid"}, hundred_more, &original));
    for (int call = 0; call < 2; call++) assert_int_equal(subject_lazy(), getppid() + 101);
    assert_int_equal(subject_protected(), getppid() + 1);
}

static void a_protected_slot_is_rebound_once_however_often_it_is_asked(void **state) {
    (void)state;
    for (int time = 0; time < 2; time++)
        assert_true(rebind((struct symbol){"libsubject_protected.so", "*ppid"}, hundred_more, &original));
    assert_int_equal(subject_protected(), getppid() + 101);
}

static void a_missing_library_or_import_is_refused(void **state) {
    (void)state;
    int (*unset)(void) = NULL;
    assert_false(rebind((struct symbol){"libabsent.so", "getppid"}, hundred_more, &unset));
    assert_false(rebind((struct symbol){"libsubject_lazy.so", "getuid"}, hundred_more, &unset));
    assert_null(unset);
    assert_null(rebind_lookup((struct symbol){"libabsent.so", "getppid"}));
}

static void a_symbol_is_found_under_its_other_name(void **state) {
    (void)state;
    struct symbol renamed = {"libsubject_lazy.so", "getppid_v2", "getppid"};
    assert_ptr_equal(rebind_lookup(renamed), getppid);
    assert_true(rebind(renamed, hundred_more, &original));
    assert_true(rebind(renamed, original, &original));
    assert_int_equal(subject_lazy(), getppid() + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slot_that_was_never_called_stays_rebound),
        cmocka_unit_test(a_protected_slot_is_rebound_once_however_often_it_is_asked),
        cmocka_unit_test(a_missing_library_or_import_is_refused),
        cmocka_unit_test(a_symbol_is_found_under_its_other_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
