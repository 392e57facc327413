! Includes the file TEMPLATE once for each kind and rank of array: with BINDINGS for its lines in a type, and otherwise
! for its procedures. A template sees ELEMENT, RANK, DIMENSIONS, and these:
!
!     NAMED(send)    a name of its own, such as send_int32_2
!     SPAN_OF(array) where a contiguous array lies

#ifndef NAMED
#define SAME(text) text
#define NAMED(verb) SAME(verb)SAME(KIND_SUFFIX)SAME(RANK_SUFFIX)
#define ELEMENT_BYTES(array) (storage_size(array, c_size_t) / 8)
#define SPAN_OF(array) span(c_loc(array), storage_size(array) / 8 * product(shape(array, c_size_t)))
#endif

#define ELEMENT integer(c_int8_t)
#define KIND_SUFFIX _int8
#include "each_rank.inc"

#define ELEMENT integer(c_int16_t)
#define KIND_SUFFIX _int16
#include "each_rank.inc"

#define ELEMENT integer(c_int32_t)
#define KIND_SUFFIX _int32
#include "each_rank.inc"

#define ELEMENT integer(c_int64_t)
#define KIND_SUFFIX _int64
#include "each_rank.inc"

#if defined(__GFC_INT_16__) || defined(__flang__)
#define ELEMENT integer(selected_int_kind(38))
#define KIND_SUFFIX _int128
#include "each_rank.inc"
#endif

#define ELEMENT real(c_float)
#define KIND_SUFFIX _real32
#include "each_rank.inc"

#define ELEMENT real(c_double)
#define KIND_SUFFIX _real64
#include "each_rank.inc"

#if defined(__GFC_REAL_10__)
#define ELEMENT real(selected_real_kind(18))
#define KIND_SUFFIX _real80
#include "each_rank.inc"
#endif

#if defined(__GFC_REAL_16__) || defined(__flang__) || defined(__INTEL_COMPILER)
#define ELEMENT real(selected_real_kind(33))
#define KIND_SUFFIX _real128
#include "each_rank.inc"
#endif

#undef TEMPLATE
#undef BINDINGS
