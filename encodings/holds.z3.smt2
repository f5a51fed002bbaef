; Can class 1 beat class 0 in the box of row 0?
; No solution proves that it cannot. A solution is a candidate to replay on the model.
; p0: column 0 <= 1.999999940395355
; p1: column 0 <= 3.99999988079071
; p2: column 1 <= 0.9999999701976775
(set-logic QF_FD)
(declare-fun p0 () Bool)
(declare-fun p1 () Bool)
(declare-fun p2 () Bool)
(assert (=> p0 p1))
(declare-fun g0 () Bool)
(assert (or p0 (not p2)))
(assert (not p0))
(assert (or (not p1) g0))
(assert p0)
(assert true)
(check-sat)
