<!-- Two floating grippers and a pot. A hand's origin lies between its fingertips, with z pointing down. -->
<mujoco model="lift">
  <option timestep="0.004" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <default>
    <geom solref="0.008 1" solimp="0.95 0.99 0.001" condim="4" friction="1 0.02 0.001"/>
    <default class="hand">
      <geom type="box" rgba="0.25 0.25 0.3 1" mass="0.1"/>
      <joint type="slide" armature="0.2"/>
      <position kp="1500" kv="70" forcerange="-30 30"/>
    </default>
    <default class="finger">
      <geom type="box" size="0.005 0.012 0.04" rgba="0.75 0.75 0.8 1" mass="0.03"/>
      <joint type="slide" range="0 0.045" armature="0.1"/>
      <position kp="900" kv="40"/>
    </default>
  </default>

  <worldbody>
    <camera name="front" pos="0.5 0 0.5" xyaxes="0 1 0 -0.68 0 0.73" fovy="50"/>
    <geom name="table" type="box" size="2 2 0.02" pos="0 0 -0.02" rgba="0.7 0.6 0.45 1" friction="0.4"/>

    <body name="pot">
      <freejoint name="pot"/>
      <geom type="box" size="0.06 0.1 0.025" pos="0 0 0.025" mass="0.2" rgba="0.2 0.6 0.3 1"/>
      <geom type="box" size="0.02 0.18 0.01" pos="0 0 0.01" mass="0.04" rgba="0.2 0.6 0.3 1"/>
      <geom name="left_handle" type="box" size="0.012 0.03 0.045" pos="0 0.15 0.045" mass="0.02" rgba="0.9 0.15 0.1 1"/>
      <geom name="right_handle" type="box" size="0.012 0.03 0.045" pos="0 -0.15 0.045" mass="0.02" rgba="0.1 0.3 0.9 1"/>
    </body>

    <body name="left" childclass="hand" gravcomp="1">
      <joint name="left_x" axis="1 0 0"/>
      <joint name="left_y" axis="0 1 0"/>
      <joint name="left_z" axis="0 0 1"/>
      <joint name="left_yaw" type="hinge" axis="0 0 1" armature="0.02"/>
      <site name="left" euler="180 0 0"/>
      <geom size="0.055 0.012 0.008" pos="0 0 0.08"/>
      <body childclass="finger" gravcomp="1">
        <joint name="left_finger" axis="1 0 0"/>
        <geom pos="0.005 0 0.03"/>
      </body>
      <body childclass="finger" gravcomp="1">
        <joint name="left_thumb" axis="-1 0 0"/>
        <geom pos="-0.005 0 0.03"/>
      </body>
    </body>

    <body name="right" childclass="hand" gravcomp="1">
      <joint name="right_x" axis="1 0 0"/>
      <joint name="right_y" axis="0 1 0"/>
      <joint name="right_z" axis="0 0 1"/>
      <joint name="right_yaw" type="hinge" axis="0 0 1" armature="0.02"/>
      <site name="right" euler="180 0 0"/>
      <geom size="0.055 0.012 0.008" pos="0 0 0.08"/>
      <body childclass="finger" gravcomp="1">
        <joint name="right_finger" axis="1 0 0"/>
        <geom pos="0.005 0 0.03"/>
      </body>
      <body childclass="finger" gravcomp="1">
        <joint name="right_thumb" axis="-1 0 0"/>
        <geom pos="-0.005 0 0.03"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position class="hand" joint="left_x"/>
    <position class="hand" joint="left_y"/>
    <position class="hand" joint="left_z"/>
    <position joint="left_yaw" kp="20" kv="1.2"/>
    <position class="finger" joint="left_finger"/>
    <position class="finger" joint="left_thumb"/>
    <position class="hand" joint="right_x"/>
    <position class="hand" joint="right_y"/>
    <position class="hand" joint="right_z"/>
    <position joint="right_yaw" kp="20" kv="1.2"/>
    <position class="finger" joint="right_finger"/>
    <position class="finger" joint="right_thumb"/>
  </actuator>
</mujoco>
