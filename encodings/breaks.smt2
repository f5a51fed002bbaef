; Can class 1 beat class 0 in the box of row 0?
; No solution proves that it cannot. A solution is a candidate to replay on the model.
; p0: column 0 <= 1.999999940395355
; p1: column 0 <= 3.99999988079071
; p2: column 1 <= 0.9999999701976775
; p3: column 1 <= 2.99999988079071
(set-logic QF_LRA)
(declare-fun p0 () Bool)
(declare-fun p1 () Bool)
(declare-fun p2 () Bool)
(declare-fun p3 () Bool)
(assert (=> p0 p1))
(assert (=> p2 p3))
(declare-fun loss0 () Real)
(assert (>= loss0 0.0))
(declare-fun loss1 () Real)
(assert (>= loss1 0.0))
(declare-fun loss2 () Real)
(assert (>= loss2 0.0))
(assert (or p0 (not p2) (>= loss0 3.0)))
(assert (not p0))
(assert (or (not p1) (not p3) (>= loss1 3.0)))
(assert (or p1 (not p3) (>= loss1 2.0)))
(assert (or p0 (>= loss2 2.0)))
(assert (<= (+ loss0 loss1 loss2) 3.0))
(check-sat)
