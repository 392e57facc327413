! The inner loop of each_kind.inc.

#define RANK 0
#define RANK_SUFFIX _0
#define DIMENSIONS
#include "one_array.inc"

#define RANK 1
#define RANK_SUFFIX _1
#define DIMENSIONS (:)
#include "one_array.inc"

#define RANK 2
#define RANK_SUFFIX _2
#define DIMENSIONS (:, :)
#include "one_array.inc"

#define RANK 3
#define RANK_SUFFIX _3
#define DIMENSIONS (:, :, :)
#include "one_array.inc"

#define RANK 4
#define RANK_SUFFIX _4
#define DIMENSIONS (:, :, :, :)
#include "one_array.inc"

#undef ELEMENT
#undef KIND_SUFFIX
