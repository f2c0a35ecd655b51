// Prints how often a larger penalty gives a larger factor, over every penalty, and the worst relative error.
#include <cmath>
#include <cstdio>

#include "decay.h"

int main() {
  using namespace rsedge;
  const rsedge_suppression rule = {RSEDGE_SOFT, RSEDGE_SIOU, 0, 1, 0, 1, 0};
  int rises = 0;
  for (int penalty = 0; penalty < kFullPenalty; ++penalty)
    rises += decayed(1, penalty + 1, rule) > decayed(1, penalty, rule);
  double worst = 0;
  for (float x = 0; x < 80; x += 0.0003f)
    worst = std::fmax(worst, std::fabs(exp_of_minus(x) * std::exp(double(x)) - 1));
  std::printf("%d %g\n", rises, worst);
}
