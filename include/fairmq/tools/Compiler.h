// Spellings that differ between compilers.

#pragma once

#define __FAIRMQ_ALWAYS_INLINE inline __attribute__((always_inline))
