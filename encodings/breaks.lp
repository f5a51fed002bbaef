\ Can class 1 beat class 0 in the box of row 0?
\ No solution proves that it cannot. A solution is a candidate to replay on the model.
\ p0: column 0 <= 1.999999940395355
\ p1: column 0 <= 3.99999988079071
\ p2: column 1 <= 0.9999999701976775
\ p3: column 1 <= 2.99999988079071
Minimize
 objective: 0 p0
Subject To
 order0: +1 p0 -1 p1 <= 0
 order1: +1 p2 -1 p3 <= 0
 tree0: +1 leaf0 +1 leaf1 +1 leaf2 = 1
 tree1: +1 leaf3 +1 leaf4 +1 leaf5 = 1
 tree2: +1 leaf6 +1 leaf7 = 1
 side0: +1 p0 +1 leaf0 +1 leaf1 <= 1
 side1: -1 p2 +1 leaf0 <= 0
 side2: +1 p2 +1 leaf1 <= 1
 side3: -1 p1 +1 leaf3 <= 0
 side4: +1 p1 +1 leaf4 <= 1
 side5: -1 p3 +1 leaf3 +1 leaf4 <= 0
 side6: +1 p3 +1 leaf5 <= 1
 side7: -1 p0 +1 leaf6 <= 0
 side8: +1 p0 +1 leaf7 <= 1
 margin0: +3 leaf0 +3 leaf3 +2 leaf4 +2 leaf7 <= 3.5
Bounds
 0 <= p0 <= 1
 0 <= p1 <= 1
 0 <= p2 <= 1
 0 <= p3 <= 1
 0 <= leaf0 <= 1
 0 <= leaf1 <= 1
 0 <= leaf2 <= 0
 0 <= leaf3 <= 1
 0 <= leaf4 <= 1
 0 <= leaf5 <= 1
 0 <= leaf6 <= 1
 0 <= leaf7 <= 1
Generals
 p0
 p1
 p2
 p3
End
