// Straight-line vector operations on values that do not have registers yet.
#pragma once

#include <array>
#include <optional>
#include <tuple>
#include <vector>

#include "executor/distinct.hpp"
#include "executor/x86/assembler.hpp"

namespace logjoint::x86 {

// X(name, form for 2 and 4 lanes, form for 8 lanes)
#define LOGJOINT_PLAIN(X, name, op, suffix) \
  X(name, "VEX_" op "_%_%_%M#", "EVEX_" op "_ZMM_K1Z_ZMM_ZMMM512B64" suffix)
#define LOGJOINT_OPERATIONS(X)                                                                    \
  X(load, "VEX_VMOVUPD_%_%M#", "EVEX_VMOVUPD_ZMM_K1Z_ZMMM512")                                    \
  X(broadcast, "VEX_VBROADCASTSD_YMM_M64", "EVEX_VBROADCASTSD_ZMM_K1Z_XMMM64")                    \
  X(duplicate, "VEX_VMOVDDUP_XMM_XMMM64", "")                                                     \
  X(load_high, "VEX_VMOVHPD_XMM_XMM_M64", "")                                                     \
  X(add_low, "VEX_VADDSD_XMM_XMM_XMMM64", "")                                                     \
  X(store, "VEX_VMOVUPD_%M#_%", "EVEX_VMOVUPD_ZMMM512_K1Z_ZMM")                                   \
  X(store_low, "VEX_VMOVSD_M64_XMM", "")                                                          \
  X(store_high, "VEX_VMOVHPD_M64_XMM", "")                                                        \
  X(prefetch, "PREFETCHT0_M8", "")                                                                \
  X(copy, "VEX_VMOVAPD_%_%M#", "EVEX_VMOVAPD_ZMM_K1Z_ZMMM512")                                    \
  X(spread, "VEX_VBROADCASTSD_YMM_XMM", "EVEX_VBROADCASTSD_ZMM_K1Z_XMMM64")                       \
  X(swap, "VEX_VPERMILPD_XMM_XMMM128_IMM8", "")                                                   \
  X(insert, "VEX_VINSERTF128_YMM_YMM_XMMM128_IMM8", "EVEX_VINSERTF64X4_ZMM_K1Z_ZMM_YMMM256_IMM8") \
  X(extract, "VEX_VEXTRACTF128_XMMM128_YMM_IMM8", "EVEX_VEXTRACTF64X4_YMMM256_K1Z_ZMM_IMM8")      \
  X(pairs, "VEX_VPERM2F128_YMM_YMM_YMMM256_IMM8", "EVEX_VSHUFF64X2_ZMM_K1Z_ZMM_ZMMM512B64_IMM8")  \
  X(shift_left, "VEX_VPSLLQ_%_%_IMM8", "EVEX_VPSLLQ_ZMM_K1Z_ZMMM512B64_IMM8")                     \
  X(shift_right, "VEX_VPSRLQ_%_%_IMM8", "EVEX_VPSRLQ_ZMM_K1Z_ZMMM512B64_IMM8")                    \
  X(sqrt, "VEX_VSQRTPD_%_%M#", "EVEX_VSQRTPD_ZMM_K1Z_ZMMM512B64_ER")                              \
  X(round, "VEX_VROUNDPD_%_%M#_IMM8", "EVEX_VRNDSCALEPD_ZMM_K1Z_ZMMM512B64_IMM8_SAE")             \
  X(mantissa, "", "EVEX_VGETMANTPD_ZMM_K1Z_ZMMM512B64_IMM8_SAE")                                  \
  X(exponent, "", "EVEX_VGETEXPPD_ZMM_K1Z_ZMMM512B64_SAE")                                        \
  X(compare, "VEX_VCMPPD_%_%_%M#_IMM8", "EVEX_VCMPPD_KR_K1_ZMM_ZMMM512B64_IMM8_SAE")              \
  X(blend, "VEX_VBLENDVPD_%_%_%M#_%", "EVEX_VBLENDMPD_ZMM_K1Z_ZMM_ZMMM512B64")                    \
  LOGJOINT_PLAIN(X, evens, "VUNPCKLPD", "")                                                       \
  LOGJOINT_PLAIN(X, odds, "VUNPCKHPD", "")                                                        \
  LOGJOINT_PLAIN(X, scale, "VSCALEFPD", "_ER")                                                    \
  LOGJOINT_PLAIN(X, sub, "VSUBPD", "_ER")                                                         \
  LOGJOINT_PLAIN(X, div, "VDIVPD", "_ER")                                                         \
  LOGJOINT_PLAIN(X, min, "VMINPD", "_SAE")                                                        \
  LOGJOINT_PLAIN(X, max, "VMAXPD", "_SAE")                                                        \
  LOGJOINT_PLAIN(X, bits_and_not, "VANDNPD", "")                                                  \
  LOGJOINT_PLAIN(X, add, "VADDPD", "_ER")                                                         \
  LOGJOINT_PLAIN(X, mul, "VMULPD", "_ER")                                                         \
  LOGJOINT_PLAIN(X, bits_and, "VANDPD", "")                                                       \
  LOGJOINT_PLAIN(X, bits_or, "VORPD", "")                                                         \
  LOGJOINT_PLAIN(X, bits_xor, "VXORPD", "")                                                       \
  LOGJOINT_PLAIN(X, bits_add, "VPADDQ", "")                                                       \
  LOGJOINT_PLAIN(X, fma, "VFMADD231PD", "_ER")                                                    \
  LOGJOINT_PLAIN(X, fma_213, "VFMADD213PD", "_ER")                                                \
  LOGJOINT_PLAIN(X, fma_132, "VFMADD132PD", "_ER")                                                \
  LOGJOINT_PLAIN(X, fms, "VFMSUB231PD", "_ER")                                                    \
  LOGJOINT_PLAIN(X, fms_213, "VFMSUB213PD", "_ER")                                                \
  LOGJOINT_PLAIN(X, fms_132, "VFMSUB132PD", "_ER")                                                \
  LOGJOINT_PLAIN(X, fnma, "VFNMADD231PD", "_ER")                                                  \
  LOGJOINT_PLAIN(X, fnma_213, "VFNMADD213PD", "_ER")                                              \
  LOGJOINT_PLAIN(X, fnma_132, "VFNMADD132PD", "_ER")

// The order matters: see the predicates below.
enum class Kind : std::uint8_t {
#define LOGJOINT_NAME(name, narrow, wide) name,
  LOGJOINT_OPERATIONS(LOGJOINT_NAME)
#undef LOGJOINT_NAME
};

inline const char* form_of(Kind kind, int lanes) {
  static constexpr std::array kForms{
#define LOGJOINT_FORMS(name, narrow, wide) std::array<const char*, 2>{narrow, wide},
      LOGJOINT_OPERATIONS(LOGJOINT_FORMS)
#undef LOGJOINT_FORMS
  };
  return kForms[static_cast<int>(kind)][lanes == 8 ? 1 : 0];
}

inline bool only_loads(Kind kind) { return kind <= Kind::duplicate; }
inline bool has_effect(Kind kind) { return kind >= Kind::store && kind <= Kind::prefetch; }
inline bool commutes(Kind kind) { return kind >= Kind::add && kind <= Kind::bits_add; }
inline bool is_fused(Kind kind) { return kind >= Kind::fma; }

// The immediates of `compare`.
enum Predicate : int { kEqual = 0, kLess = 1, kLessEqual = 2, kNotEqual = 4 };

// With an index, the address is further on by as many doubles as the 32-bit integer there says.
struct Address {
  Pointer at;
  std::optional<Pointer> index = std::nullopt;
  auto operator<=>(const Address&) const = default;
};

using Value = int;
inline constexpr Value kNone = -1;

// On 8 lanes, `compare` sets a mask register and must come just before the `blend` that uses it.
struct Operation {
  Kind kind;
  int lanes;
  std::array<Value, 3> in{kNone, kNone, kNone};
  int immediate = -1;
  std::optional<Address> address = std::nullopt;
  bool may_fuse = false;  // a product and a sum that both may become one instruction

  auto meaning() const { return std::tie(kind, lanes, in, immediate, address); }
  std::uint32_t hash() const {
    const Pointer at = address ? address->at : Pointer();
    const std::int64_t entry = address && address->index ? address->index->displacement : 0;
    return hash_of(
        {static_cast<int>(kind), in[0], in[1], in[2], at.base, at.kept_at, at.displacement, entry});
  }
};

class Operations {
 public:
  // A value is its operation's position. An operation that is already here is not added again.
  Value shared(const Operation& operation) {
    const auto next = static_cast<Value>(all_.size());
    const Value value = shared_.first_equal(next, operation.hash(), [&](Value earlier) {
      return all_[earlier].meaning() == operation.meaning();
    });
    if (value == next) all_.push_back(operation);
    all_[value].may_fuse &= operation.may_fuse;
    return value;
  }
  Value fresh(const Operation& operation) {
    all_.push_back(operation);
    return static_cast<Value>(all_.size()) - 1;
  }
  std::size_t size() const { return all_.size(); }
  const Operation& operator[](Value value) const { return all_[value]; }

  // Emits all that has an effect, and starts afresh. Loads are put off until they are needed, so
  // memory that is written here must be read by `fresh` loads whose values are used at once.
  void emit(Assembler& assembler);

 private:
  std::vector<Operation> all_;
  Distinct shared_;
};

}  // namespace logjoint::x86
