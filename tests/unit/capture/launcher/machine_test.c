/* The cgroups here are folders of plain files. */
#include "capture/host/machine.h"
#include "formats/base/text.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

static char top[32];

static int set_up(void **state) {
    (void)state;
    snprintf(top, sizeof top, "/tmp/cgroup-XXXXXX");
    return mkdtemp(top) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state) {
    (void)state;
    return nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put_file(const char *name, const char *text) {
    char *path = text_format("%s/%s", top, name);
    for (char *slash = path + strlen(top) + 1; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
    free(path);
}

static struct machine machine_in(const char *memberships, const char *root, const char *kind) {
    char *mounts = text_format("20 1 0:5 / /proc rw - proc proc rw\n"
                               "29 20 0:25 / /none rw - cgroup cgroup rw,cpu\n"
                               "30 20 0:26 %s %s rw,nosuid shared:4 - %s\n",
                               root, top, kind);
    struct cgroup cgroup;
    struct machine machine;
    cgroup_locate(memberships, mounts, &cgroup);
    machine_read(&cgroup, &machine);
    free(mounts);
    return machine;
}

static void the_limit_is_the_lowest_among_the_ancestors(void **state) {
    (void)state;
    put_file("slurm/memory.max", "900000\n");
    put_file("slurm/memory.current", "800000\n");
    put_file("slurm/job/memory.max", "100000\n");
    put_file("slurm/job/memory.current", "99000\n");
    put_file("slurm/job/memory.stat", "anon 1\ninactive_file 3000\nactive_file 1000\n");
    put_file("slurm/job/step/memory.max", "max\n");
    put_file("slurm/job/step/memory.current", "50000\n");
    put_file("slurm/job/step/memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n");
    put_file("slurm/job/step/task/cgroup.procs", "");
    struct machine machine = machine_in("0::/slurm/job/step/task\n", "/", "cgroup2 cgroup2 rw");
    assert_int_equal(machine.cgroup_limit, 100000);
    assert_int_equal(machine.cgroup_usage, 99000);
    assert_int_equal(machine.cgroup_cache, 4000);
    assert_int_equal(machine.cgroup_oom_kills, 2);
    machine.host_available = machine.host_total;
    assert_float_equal(machine_fullness(&machine), 0.95, 1e-6);
}

static void version_1_is_read_inside_a_container(void **state) {
    (void)state;
    put_file("memory.limit_in_bytes", "200000\n");
    put_file("memory.usage_in_bytes", "70000\n");
    put_file("memory.stat", "active_file 1\ntotal_inactive_file 20\ntotal_active_file 10\n");
    put_file("memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n");
    struct machine machine = machine_in("5:cpu:/other\n4:hugetlb,memory:/docker/abc\n0::/\n", "/docker/abc",
                                        "cgroup cgroup rw,hugetlb,memory");
    assert_int_equal(machine.cgroup_limit, 200000);
    assert_int_equal(machine.cgroup_usage, 70000);
    assert_int_equal(machine.cgroup_cache, 30);
    assert_int_equal(machine.cgroup_oom_kills, 3);
}

static void no_limit_is_unknown_and_not_a_huge_number(void **state) {
    (void)state;
    put_file("memory.limit_in_bytes", "9223372036854771712\n");
    put_file("memory.usage_in_bytes", "70000\n");
    struct machine machine = machine_in("4:memory:/\n", "/", "cgroup cgroup rw,memory");
    assert_int_equal(machine.cgroup_limit, -1);
    assert_int_equal(machine.cgroup_usage, 70000);
    assert_int_equal(machine_in("", "/", "tmpfs tmpfs rw").cgroup_usage, -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_limit_is_the_lowest_among_the_ancestors, set_up, tear_down),
        cmocka_unit_test_setup_teardown(version_1_is_read_inside_a_container, set_up, tear_down),
        cmocka_unit_test_setup_teardown(no_limit_is_unknown_and_not_a_huge_number, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
