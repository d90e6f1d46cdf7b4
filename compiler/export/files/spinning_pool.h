/* An example of a parallel-for. Its threads never sleep, which suits a program that runs its model all the time. */
#ifndef SPINNING_POOL_H
#define SPINNING_POOL_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { POOL_MOST_THREADS = 256 };
enum { SEAT_IDLE, SEAT_OFFERED, SEAT_BUSY, SEAT_CLOSED };

typedef struct pool_seat {
  _Alignas(128) atomic_int state;
  void (*work)(void *job, int i);
  void *job;
  int number;
  pthread_t thread;
} pool_seat;

/* Seat 0 is the caller's. */
typedef struct spinning_pool {
  pool_seat seats[POOL_MOST_THREADS];
  int size;
} spinning_pool;

/* Returns the state, once it is not `state`. After a long wait, another thread may be needing this core. */
static inline int wait_while(pool_seat *seat, int state) {
  for (unsigned spins = 1;; ++spins) {
    const int now = atomic_load_explicit(&seat->state, memory_order_acquire);
    if (now != state)
      return now;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    if (spins % 4096 == 0)
      sched_yield();
  }
}

static inline void *serve_seat(void *given) {
  pool_seat *seat = given;
  for (int state; (state = wait_while(seat, SEAT_IDLE)) != SEAT_CLOSED;)
    if (atomic_compare_exchange_strong(&seat->state, &state, SEAT_BUSY)) {
      seat->work(seat->job, seat->number);
      atomic_store_explicit(&seat->state, SEAT_IDLE, memory_order_release);
    }
  return NULL;
}

/* The pool starts as zeros, and gets as many threads as the system allows, up to `threads`. */
static inline void start_pool(spinning_pool *pool, int threads) {
  for (pool->size = 1; pool->size < threads && pool->size < POOL_MOST_THREADS; ++pool->size) {
    pool_seat *seat = &pool->seats[pool->size];
    seat->number = pool->size;
    if (pthread_create(&seat->thread, NULL, serve_seat, seat) != 0)
      return;
  }
}

static inline void stop_pool(spinning_pool *pool) {
  for (int i = 1; i < pool->size; ++i) {
    atomic_store(&pool->seats[i].state, SEAT_CLOSED);
    pthread_join(pool->seats[i].thread, NULL);
  }
}

static inline void pool_parallel_for(void *context, int count, void (*work)(void *job, int i), void *job) {
  pool_seat *seats = ((spinning_pool *)context)->seats;
  for (int i = 1; i < count; ++i) {
    seats[i].work = work;
    seats[i].job = job;
    atomic_store_explicit(&seats[i].state, SEAT_OFFERED, memory_order_release);
  }
  work(job, 0);
  /* An offer that nobody has taken up by now is withdrawn. */
  for (int i = 1; i < count; ++i)
    if (!atomic_compare_exchange_strong(&seats[i].state, &(int){SEAT_OFFERED}, SEAT_IDLE))
      wait_while(&seats[i], SEAT_BUSY);
}

#endif
