\ Can class 1 beat class 0 in the box of row 0?
\ No solution proves that it cannot. A solution is a candidate to replay on the model.
\ column 0 is -1.0 + 2.0 * x0
Minimize
 objective: 0 x0
Subject To
 above0: -3.9999899864362938 x0 +1 activation1 >= -2.9999989932081332
 below0: -1.9999983310699303 x0 +1 activation0 +1 pick0 <= 3.6689284007573875e-06
 below1: +1 activation0 -1 pick0 <= 9.9999999999999995e-07
 margin0: +0.66666585074600659 activation0 -0.33333348168234567 activation1 >= 0.39999752498489011
Bounds
 0 <= x0 <= 1
 0 <= activation0 <= 1
 0 <= activation1 <= 1
 0 <= pick0 <= 1
Generals
 pick0
End
