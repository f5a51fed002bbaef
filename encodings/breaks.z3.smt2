; Can class 1 beat class 0 in the box of row 0?
; No solution proves that it cannot. A solution is a candidate to replay on the model.
; p0: column 0 <= 1.999999940395355
; p1: column 0 <= 3.99999988079071
; p2: column 1 <= 0.9999999701976775
; p3: column 1 <= 2.99999988079071
(set-logic QF_FD)
(declare-fun p0 () Bool)
(declare-fun p1 () Bool)
(declare-fun p2 () Bool)
(declare-fun p3 () Bool)
(assert (=> p0 p1))
(assert (=> p2 p3))
(declare-fun g0 () Bool)
(declare-fun g1 () Bool)
(declare-fun g2 () Bool)
(declare-fun g3 () Bool)
(assert (=> g2 g1))
(assert (or p0 (not p2) g0))
(assert (not p0))
(assert (or (not p1) (not p3) g2))
(assert (or p1 (not p3) g1))
(assert (or p0 g3))
(assert ((_ pble 3 3 2 1 2) g0 g1 g2 g3))
(check-sat)
