\ Can class 1 beat class 0 in the box of row 0?
\ No solution proves that it cannot. A solution is a candidate to replay on the model.
\ p0: column 0 <= 1.999999940395355
\ p1: column 0 <= 3.99999988079071
\ p2: column 1 <= 0.9999999701976775
Minimize
 objective: 0 p0
Subject To
 order0: +1 p0 -1 p1 <= 0
 tree0: +1 leaf0 +1 leaf1 +1 leaf2 = 1
 tree1: +1 leaf3 +1 leaf4 = 1
 tree2: +1 leaf5 +1 leaf6 = 1
 side0: +1 p0 +1 leaf1 <= 1
 side1: +1 p2 +1 leaf1 <= 1
 side2: -1 p1 +1 leaf3 <= 0
 side3: +1 p1 +1 leaf4 <= 1
 side4: -1 p0 +1 leaf5 <= 0
 margin0: +1 leaf3 <= 1.5
Bounds
 0 <= p0 <= 1
 0 <= p1 <= 1
 0 <= p2 <= 1
 0 <= leaf0 <= 0
 0 <= leaf1 <= 1
 0 <= leaf2 <= 0
 0 <= leaf3 <= 1
 0 <= leaf4 <= 1
 0 <= leaf5 <= 1
 0 <= leaf6 <= 0
Generals
 p0
 p1
 p2
End
