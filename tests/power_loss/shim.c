/* Preloaded into the workload's process. It logs each change to one database's files, and can run out of space.
 *
 * SHIM_DATABASE is the database's real path, and SHIM_LOG the log's. Calls on any other file pass through.
 * disk.py reads the log. The -shm file is left out, because SQLite rebuilds it after a crash.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { WRITE, TRUNCATE, SYNC, UNLINK, NOTE };
enum { OTHER = -1, DATABASE, WAL, JOURNAL, DIRECTORY };

static char paths[DIRECTORY + 1][4096];
static int log_fd;
static int64_t room = -1;
/* Held across a call and its record, so that the log has the calls in their real order. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void start(void) {
    const char *suffixes[] = {"", "-wal", "-journal", ""};
    for (int file = DATABASE; file <= DIRECTORY; file++)
        snprintf(paths[file], sizeof paths[file], "%s%s", getenv("SHIM_DATABASE"), suffixes[file]);
    *strrchr(paths[DIRECTORY], '/') = 0;
    log_fd = open(getenv("SHIM_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

static int file_at(const char *path) {
    for (int file = DATABASE; file <= DIRECTORY; file++)
        if (strcmp(path, paths[file]) == 0) return file;
    return OTHER;
}

static int file_of(int fd) {
    char link[32], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) < 0 ? OTHER : file_at(path);
}

static void record(int kind, int file, int64_t offset, const void *data, size_t size) {
    int64_t header[] = {kind, file, offset, size};
    struct iovec parts[] = {{header, sizeof header}, {(void *)data, size}};
    if (writev(log_fd, parts, 2) != (ssize_t)(sizeof header + size)) abort();
}

#define LOGGED(call, kind, which, offset)                    \
    int file = which;                                        \
    if (file == OTHER) return call;                          \
    pthread_mutex_lock(&lock);                               \
    int result = call;                                       \
    if (result == 0) record(kind, file, offset, NULL, 0);    \
    pthread_mutex_unlock(&lock);                             \
    return result

int fsync(int fd) { LOGGED(REAL(fsync)(fd), SYNC, file_of(fd), 0); }
int fdatasync(int fd) { LOGGED(REAL(fdatasync)(fd), SYNC, file_of(fd), 0); }
int ftruncate(int fd, off_t size) { LOGGED(REAL(ftruncate)(fd, size), TRUNCATE, file_of(fd), size); }
int ftruncate64(int fd, off64_t size) { LOGGED(REAL(ftruncate64)(fd, size), TRUNCATE, file_of(fd), size); }
int unlink(const char *path) { LOGGED(REAL(unlink)(path), UNLINK, file_at(path), 0); }

/* An overwrite takes room too, as on a copy-on-write file system, so that any write can be the one that fails. */
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    int file = file_of(fd);
    if (file == OTHER) return REAL(pwrite64)(fd, data, size, offset);
    pthread_mutex_lock(&lock);
    ssize_t written = -1;
    if (room == 0)
        errno = ENOSPC;
    else
        written = REAL(pwrite64)(fd, data, room > 0 && (size_t)room < size ? (size_t)room : size, offset);
    if (written > 0) {
        record(WRITE, file, offset, data, written);
        if (room > 0) room -= written;
    }
    pthread_mutex_unlock(&lock);
    return written;
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) { return pwrite64(fd, data, size, offset); }

/* The workload calls these two through ctypes. A negative room is unlimited. */
void shim_set_room(int bytes) {
    pthread_mutex_lock(&lock);
    room = bytes;
    pthread_mutex_unlock(&lock);
}

void shim_note(const char *text) {
    pthread_mutex_lock(&lock);
    record(NOTE, OTHER, 0, text, strlen(text));
    pthread_mutex_unlock(&lock);
}
