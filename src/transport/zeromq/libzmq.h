/* Read by the compiler ahead of each of libzmq's own source files, which are not edited. */

/* What libzmq's configure step would find on Linux. */
#define HAVE_ACCEPT4 1
#define ZMQ_HAVE_EVENTFD 1
#define ZMQ_HAVE_EVENTFD_CLOEXEC 1
#define ZMQ_HAVE_O_CLOEXEC 1
#define ZMQ_HAVE_PTHREAD_SETNAME_2 1
#define ZMQ_HAVE_SOCK_CLOEXEC 1
#define ZMQ_HAVE_SO_KEEPALIVE 1
#define ZMQ_HAVE_TCP_KEEPCNT 1
#define ZMQ_HAVE_TCP_KEEPIDLE 1
#define ZMQ_HAVE_TCP_KEEPINTVL 1
#define ZMQ_IOTHREAD_POLLER_USE_EPOLL_CLOEXEC 1

/* Sends libzmq's calls of `name` to `libzmq_<name>` in hooks.rs, and keeps that symbol from being exported. */
#define PRAGMA(text) _Pragma(#text)
#define REDIRECT(name) PRAGMA(redefine_extname name libzmq_##name) __asm__(".hidden libzmq_" #name);

REDIRECT(malloc)
REDIRECT(realloc)
REDIRECT(free)
REDIRECT(rand)
REDIRECT(socket)
REDIRECT(setsockopt)
REDIRECT(connect)
REDIRECT(accept4)
REDIRECT(epoll_ctl)
REDIRECT(epoll_wait)
REDIRECT(recv)
REDIRECT(close)
