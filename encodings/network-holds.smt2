; Can class 1 beat class 0 in the box of row 0?
; No solution proves that it cannot. A solution is a candidate to replay on the model.
; column 0 is -1.0 + 2.0 * x0
(set-logic QF_LRA)
(declare-fun x0 () Real)
(assert (<= 0.0 x0 1.0))
(declare-fun activation0 () Real)
(assert (<= 0.0 activation0 1.0))
(declare-fun activation1 () Real)
(assert (<= 0.0 activation1 1.0))
(assert (>= activation1 (+ (* (/ 8388587.0 2097152.0) x0) (- (/ 50331565.0 16777216.0)))))
(assert (or (<= activation0 (+ (* (/ 8388601.0 4194304.0) x0) (- (/ 16777187.0 16777216.0)))) (<= activation0 (/ 1.0 16777216.0))))
(assert (>= (+ (* (/ 11184797.0 16777216.0) activation0) (* (- (/ 699051.0 2097152.0)) activation1) (- (/ 6710861.0 16777216.0))) 0.0))
(check-sat)
