#include "executor/x86/recorded.hpp"

#include <algorithm>

namespace logjoint::x86 {

Recorded record(Kind kind, std::initializer_list<const Recorded*> operands, int immediate) {
  Recorder& recorder = Recorder::current();
  Recorded result;
  result.copies.reserve(recorder.copies);
  for (int copy = 0; copy < recorder.copies; ++copy) {
    Operation operation{.kind = kind,
                        .lanes = recorder.lanes,
                        .immediate = immediate,
                        .may_fuse = recorder.may_fuse};
    std::ranges::transform(operands, operation.in.begin(),
                           [&](const Recorded* operand) { return operand->copies[copy]; });
    result.copies.push_back(recorder.operations.shared(operation));
  }
  return result;
}

Recorded select(const Comparison& mask, const Recorded& chosen, const Recorded& otherwise) {
  Recorder& recorder = Recorder::current();
  Operations& operations = recorder.operations;
  const int lanes = recorder.lanes;
  Recorded result;
  for (int copy = 0; copy < recorder.copies; ++copy) {
    const Operation compare{Kind::compare,
                            lanes,
                            {mask.left.copies[copy], mask.right.copies[copy], kNone},
                            mask.predicate};
    const Value bits = lanes == 8 ? operations.fresh(compare) : operations.shared(compare);
    const Value yes = chosen.copies[copy];
    const Value no = otherwise.copies[copy];
    Operation blend{Kind::blend, lanes, {no, yes, bits}};
    if (lanes < 8 && otherwise.is(0.0)) blend = {Kind::bits_and, lanes, {bits, yes, kNone}};
    if (lanes < 8 && chosen.is(0.0)) blend = {Kind::bits_and_not, lanes, {bits, no, kNone}};
    result.copies.push_back(operations.shared(blend));
  }
  if (chosen.is(1.0) && otherwise.is(0.0)) result.is_truth_of = std::make_shared<Comparison>(mask);
  return result;
}

Recorded scale(const Recorded& x, const Recorded& power) {
  return Recorder::current().lanes == 8 ? record(Kind::scale, {&x, &power})
                                        : scale_by_bits(x, power);
}

Binary<Recorded> split(const Recorded& x) {
  if (Recorder::current().lanes < 8) return split_by_bits(x);
  constexpr int kFromThreeQuartersOrNaNIfNegative = 0x0f;
  const Recorded mantissa = record(Kind::mantissa, {&x}, kFromThreeQuartersOrNaNIfNegative);
  const Recorded exponent = record(Kind::exponent, {&x});
  return {mantissa, exponent - record(Kind::exponent, {&mantissa})};
}

}  // namespace logjoint::x86
