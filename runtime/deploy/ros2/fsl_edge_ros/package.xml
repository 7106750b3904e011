<?xml version="1.0"?>
<package format="3">
  <name>fsl_edge_ros</name>
  <version>0.2.0</version>
  <description>Recognises faces and objects in an image topic, from one example of each.</description>
  <maintainer email="fsl-edge@example.org">fsl-edge</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>fsl_edge_interfaces</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
